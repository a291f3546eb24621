package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Only oarlock-io may link package driver, so this reads its file.
func TestLintKnowsTheHostsWhoseKeysTheDriverHas(t *testing.T) {
	text, err := os.ReadFile("../../inpod/driver/known_hosts")
	if err != nil {
		t.Fatal(err)
	}
	var hosts []string
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			hosts = append(hosts, words[0])
		}
	}
	slices.Sort(hosts)
	if hosts = slices.Compact(hosts); !slices.Equal(hosts, slices.Sorted(slices.Values(knownSSHHosts))) {
		t.Errorf("the driver has keys for %v, and lint knows %v", hosts, knownSSHHosts)
	}
}
