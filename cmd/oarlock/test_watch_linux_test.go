package main

import (
	"os"
	"strings"
	"testing"
)

func TestWatchRunsAgainWhenAFileChanges(t *testing.T) {
	root := t.TempDir()
	writeFiles(t, map[string]string{root + "/t/a.yaml": testOf("watched", "expect: {nodes: {ship: Succeeded}}")})
	p := oarlock(t, "", "test", "--watch", root+"/t").start()
	p.awaitText("there is no file")
	// The workflow is outside the folder that was named.
	writeFiles(t, map[string]string{root + "/w.yaml": testedWorkflow})
	p.awaitText("1 passed")
	writeFiles(t, map[string]string{root + "/w.yaml": strings.Replace(testedWorkflow, "ship", "send", 1)})
	p.awaitText(`there is no node "ship"`)
	must(t, p.Process.Signal(os.Interrupt))
	p.ends(-1) // The signal ends it.
}
