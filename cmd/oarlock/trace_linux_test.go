package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (c upCluster) testWatchAndTrace(t *testing.T) {
	watch := c.command(t, "", "shards", "--watch", "-o", "json").start()
	busy := func() bool {
		lines := strings.Split(strings.TrimSpace(watch.stdout.String()), "\n")
		return strings.Contains(lines[len(lines)-1], `"workflows":1,"pods":1`)
	}
	page := filepath.Join(t.TempDir(), "page.html")
	run := c.command(t, shellWorkflow("echo begun; sleep 1000"), "run", "-", "--trace", page).start()
	run.awaitText("| begun")
	watch.await("a shard with the workflow and its pod", busy)

	must(t, run.Process.Signal(syscall.SIGINT))
	run.ends(130)
	if text, err := os.ReadFile(page); err != nil || !strings.Contains(string(text), `title="running for`) {
		t.Errorf("the page of a run that was cut short: %v\n%s", err, text)
	}
	watch.await("idle shards", func() bool { return !busy() })
	must(t, watch.Process.Signal(syscall.SIGINT))
	watch.ends(130)
}
