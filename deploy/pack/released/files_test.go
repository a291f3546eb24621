package released

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (r release) checksums(t *testing.T) {
	want := []string{chartName(), billName()}
	for platform := range programs {
		want = append(want, archiveName(platform))
	}
	if *registry == "" {
		want = append(want, imageArchiveName())
	}
	slices.Sort(want)
	same(t, "the folder", names(t, r.folder), append([]string{"SHA256SUMS"}, want...))
	same(t, "what is checked", run(t, r.folder, "sha256sum", "--strict", "-c", "SHA256SUMS"), strings.Join(want, ": OK\n")+": OK\n")
}

func (r release) archives(t *testing.T) {
	source, err := filepath.Abs(repository)
	must(t, err)
	local := append(strings.Split(strings.TrimSpace(run(t, "", "go", "env", "GOROOT", "GOMODCACHE")), "\n"), source)
	for platform, want := range programs {
		same(t, platform, names(t, r.unpacked, platform), []string{"LICENSE", "README.md", "bin", "docs", "examples", "schemas"})
		same(t, platform+"/bin", names(t, r.unpacked, platform, "bin"), want)
		for _, name := range want {
			content := read(t, r.program(platform, name))
			for _, path := range local {
				if bytes.Contains(content, []byte(path+"/")) {
					t.Errorf("%s of %s holds the path %s", name, platform, path)
				}
			}
		}
	}
}
