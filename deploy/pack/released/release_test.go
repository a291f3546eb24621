package released

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

var (
	version  = flag.String("version", "", "the VERSION of `make release`; without it, the tests are skipped")
	registry = flag.String("registry", "", "its REGISTRY, if it had one")
)

const repository = "../../.."

var (
	imagePrograms = []string{"oarlock-controller", "oarlock-exec", "oarlock-io"}
	linuxPrograms = []string{"oarlock", "oarlock-controller", "oarlock-exec", "oarlock-io", "oarlock-kube"}
	programs      = map[string][]string{
		"linux_amd64": linuxPrograms, "linux_arm64": linuxPrograms, "darwin_amd64": {"oarlock"}, "darwin_arm64": {"oarlock"},
	}
)

// A release is a folder of files, and a folder in which each archive is unpacked under its platform's name.
type release struct{ folder, unpacked string }

func TestTheRelease(t *testing.T) {
	if *version == "" {
		t.Skip("`make check-release` runs this")
	}
	r := release{folder: filepath.Join(repository, "dist", *version), unpacked: t.TempDir()}
	if !t.Run("Checksums", r.checksums) {
		return
	}
	for platform := range programs {
		into := filepath.Join(r.unpacked, platform)
		must(t, os.Mkdir(into, 0o755))
		run(t, r.folder, "tar", "-xzf", archiveName(platform), "-C", into)
	}
	t.Run("Archives", r.archives)
	t.Run("Bill", r.bill)
	t.Run("Image", r.image)
	t.Run("Chart", r.chart)
	t.Run("AMD64", r.amd64)
	t.Run("ARM64", r.arm64)
}

func (r release) program(platform, name string) string {
	return filepath.Join(r.unpacked, platform, "bin", name)
}

func archiveName(platform string) string { return "oarlock_" + *version + "_" + platform + ".tar.gz" }
func billName() string                   { return "oarlock_" + *version + ".cdx.json" }
func imageArchiveName() string           { return "oarlock_" + *version + "_image.tar" }
func chartVersion() string               { return strings.TrimPrefix(*version, "v") }
func chartName() string                  { return "oarlock-" + chartVersion() + ".tgz" }
func imageName() string                  { return strings.TrimPrefix(*registry+"/oarlock:"+*version, "/") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

func names(t *testing.T, path ...string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(path...))
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// run returns the output of a command that must succeed.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir, command.Stderr = dir, t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

// helm is on the PATH, or where .ci/run puts it.
func helm(t *testing.T, dir string, args ...string) string {
	t.Helper()
	path, _ := exec.LookPath("helm")
	return run(t, dir, cmp.Or(path, "/opt/helm/bin/helm"), args...)
}
