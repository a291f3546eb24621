package mutants

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var (
	hunt  = flag.Bool("hunt", false, "run the checks on each mutant")
	seeds = flag.String("seeds", "20000", "how many seeds may pass before a mutant counts as missed")
)

// A mutant is the product without one safeguard.
type mutant struct {
	safeguard string
	edits     []edit
	// test, if set, is "PACKAGE TEST": the check for what the simulation cannot show.
	test string
}

// An edit replaces the one occurrence of old in a file. In new, SAME stands for old, and REMOVED
// for whether the safeguard is. So one build serves for all.
type edit struct{ file, old, new string }

// switchVariable names the safeguard that is removed.
const switchVariable = "OARLOCK_MUTANT"

// These packages start replicas as processes.
const endToEnd, moves = "./test/e2e", "./test/move"

var brokenPromise = regexp.MustCompile(`seed (\d+) broke ([^:]+):`)

func TestEachEditFindsItsPlace(t *testing.T) { newBuilder(t) }

func TestEachMutantIsCaught(t *testing.T) {
	if !*hunt {
		t.Skip("run `make mutants`, or give -hunt")
	}
	b := newBuilder(t)
	for _, m := range mutants {
		t.Run(m.safeguard, func(t *testing.T) {
			t.Parallel()
			fmt.Printf("%-50s %s\n", m.safeguard, b.catch(t, m))
		})
	}
}

// A builder makes test programs, in its folder, from the edited source.
type builder struct {
	root, folder string
	building     sync.Mutex
}

// newBuilder fails the test if an edit no longer fits the source.
func newBuilder(t *testing.T) *builder {
	root, err := filepath.Abs("../..")
	check(t, err)
	b := &builder{root: root, folder: t.TempDir()}
	b.writeOverlay(t)
	return b
}

func (b *builder) overlay() string { return filepath.Join(b.folder, "overlay.json") }

// writeOverlay writes the edited files, and the list of them that the go command takes.
func (b *builder) writeOverlay(t *testing.T) {
	texts := map[string]string{}
	for _, m := range mutants {
		for _, e := range m.edits {
			path := filepath.Join(b.root, e.file)
			original, err := os.ReadFile(path)
			check(t, err)
			text := cmp.Or(texts[path], string(original))
			if n := strings.Count(text, e.old); n != 1 {
				t.Fatalf("%s has %q %d times, not once: bring %q up to date", e.file, e.old, n, m.safeguard)
			}
			switched := strings.NewReplacer("SAME", e.old, "REMOVED", fmt.Sprintf("(removedSafeguard == %q)", m.safeguard)).Replace(e.new)
			texts[path] = strings.Replace(text, e.old, switched, 1)
			folder := filepath.Dir(path)
			texts[filepath.Join(folder, "mutant.go")] = fmt.Sprintf(`package %s; import "os"; var removedSafeguard = os.Getenv(%q)`, filepath.Base(folder), switchVariable)
		}
	}
	copies := map[string]string{}
	for path, text := range texts {
		copies[path] = filepath.Join(b.folder, fmt.Sprint(len(copies), ".go"))
		check(t, os.WriteFile(copies[path], []byte(text), 0o600))
	}
	list, err := json.Marshal(struct{ Replace map[string]string }{copies})
	check(t, err)
	check(t, os.WriteFile(b.overlay(), list, 0o600))
}

// program returns a package's tests, which it builds the first time.
func (b *builder) program(t *testing.T, folder string) string {
	b.building.Lock()
	defer b.building.Unlock()
	path := filepath.Join(b.folder, strings.ReplaceAll(filepath.Clean(folder), "/", "-")+".test")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	if _, err := os.Lstat(filepath.Join(b.folder, "oarlock-kube")); err != nil && (folder == endToEnd || folder == moves) {
		b.buildCommands(t)
	}
	b.runGo(t, "test", "-c", "-vet=off", "-o", path, folder)
	return path
}

// buildCommands makes what bin/ holds, for the tests that start replicas as processes.
func (b *builder) buildCommands(t *testing.T) {
	b.runGo(t, "build", "-o", b.folder, "./cmd/oarlock-controller", "./cmd/oarlock-exec", "./cmd/oarlock-io")
	check(t, os.Symlink(filepath.Join(b.root, "bin", "oarlock-kube"), filepath.Join(b.folder, "oarlock-kube")))
}

func (b *builder) runGo(t *testing.T, verb string, args ...string) {
	command := exec.CommandContext(t.Context(), "go", append([]string{verb, "-C", b.root, "-overlay", b.overlay()}, args...)...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// catch says which check the mutant fails. Crashing does not count, nor does a check that fails with the safeguard too.
func (b *builder) catch(t *testing.T, m mutant) string {
	folder, test, _ := strings.Cut(cmp.Or(m.test, "./test/simulation TestSeeds"), " ")
	run := func(removed string, args ...string) (string, error) {
		command := exec.CommandContext(t.Context(), b.program(t, folder), append(args, "-test.run", "^"+test+"$")...)
		command.Dir, command.Env = filepath.Join(b.root, folder), append(os.Environ(), switchVariable+"="+removed, "OARLOCK_TEST_BIN="+b.folder)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	var args []string
	if m.test == "" {
		args = []string{"-seeds", *seeds}
	}
	output, err := run(m.safeguard, args...)
	verdict := test
	switch found := brokenPromise.FindStringSubmatch(output); {
	case err == nil:
		t.Fatal("nothing catches it")
	case found != nil && found[2] != "the simulation is at fault":
		verdict, args = fmt.Sprintf("%s (seed %s)", found[2], found[1]), []string{"-first", found[1], "-seeds", "1"}
	case m.test == "" || !strings.Contains(output, "--- FAIL: "+test):
		t.Fatalf("it failed, and not at a check:\n%s", output)
	}
	if output, err := run("", args...); err != nil {
		t.Fatalf("the check fails with the safeguard too:\n%s", output)
	}
	return verdict
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
