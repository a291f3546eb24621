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
	"testing"
)

var (
	hunt  = flag.Bool("hunt", false, "build each mutant, and run the checks on it")
	seeds = flag.String("seeds", "20000", "how many seeds may pass before a mutant counts as missed")
)

// A mutant is the product without one safeguard.
type mutant struct {
	safeguard string
	edits     []edit
	// test, if set, is "PACKAGE TEST": the check for what the simulation cannot show.
	test string
}

// An edit replaces the one occurrence of old in a file.
type edit struct{ file, old, new string }

var brokenPromise = regexp.MustCompile(`seed (\d+) broke ([^:]+):`)

func TestEachMutantIsCaught(t *testing.T) {
	root, err := filepath.Abs("../..")
	check(t, err)
	for _, m := range mutants {
		t.Run(m.safeguard, func(t *testing.T) {
			overlay := m.overlay(t, root)
			if *hunt {
				fmt.Printf("%-42s %s\n", m.safeguard, m.catch(t, root, overlay))
			}
		})
	}
}

// overlay writes the edited files, and returns the path of the list of them that the go command takes.
func (m mutant) overlay(t *testing.T, root string) string {
	folder, copies := t.TempDir(), map[string]string{}
	for i, e := range m.edits {
		original := filepath.Join(root, e.file)
		text, err := os.ReadFile(cmp.Or(copies[original], original))
		check(t, err)
		if n := strings.Count(string(text), e.old); n != 1 {
			t.Fatalf("%s has %q %d times, not once: bring this mutant up to date in catalogue_test.go", e.file, e.old, n)
		}
		copies[original] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		check(t, os.WriteFile(copies[original], []byte(strings.Replace(string(text), e.old, e.new, 1)), 0o600))
	}
	list, err := json.Marshal(struct{ Replace map[string]string }{copies})
	check(t, err)
	path := filepath.Join(folder, "overlay.json")
	check(t, os.WriteFile(path, list, 0o600))
	return path
}

// catch says which check the mutant fails. Failing to build, or crashing, does not count.
func (m mutant) catch(t *testing.T, root, overlay string) string {
	args := []string{"./test/simulation", "-run", "^TestSeeds$", "-cpu", "1", "-seeds", *seeds}
	folder, test, byTest := strings.Cut(m.test, " ")
	if byTest {
		args = []string{folder, "-run", "^" + test + "$"}
	}
	command := exec.CommandContext(t.Context(), "go", append([]string{"test", "-count=1", "-vet=off", "-timeout=0", "-overlay", overlay}, args...)...)
	command.Dir = root
	output, err := command.CombinedOutput()
	switch found := brokenPromise.FindStringSubmatch(string(output)); {
	case err == nil:
		t.Fatal("nothing catches it")
	case byTest && strings.Contains(string(output), "--- FAIL: "+test):
		return test
	case found != nil && found[2] != "the simulation is at fault":
		return fmt.Sprintf("%s (seed %s)", found[2], found[1])
	}
	t.Fatalf("it failed, and not at a check:\n%s", output)
	return ""
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
