package testreport

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxDiffLines bounds what is shown of each side of a changed snapshot.
const maxDiffLines = 20

// snapshotPath escapes the test's name, so that it can name no other folder.
func (c *Case) snapshotPath() string {
	base := strings.TrimSuffix(filepath.Base(c.File), filepath.Ext(c.File))
	return filepath.Join(filepath.Dir(c.File), "snapshots", base+"."+url.QueryEscape(c.Name)+".snap")
}

// CheckSnapshot compares the case's snapshot, if it has one, with the stored one. With update it stores it instead, unless
// the case has failed for another reason. The error is the cause of the case's failure.
func (c *Case) CheckSnapshot(update bool) error {
	if c.Snapshot == "" || update && !c.Passed() {
		return nil
	}
	path := c.snapshotPath()
	data, err := os.ReadFile(path)
	// A checkout on Windows may have changed the ends of its lines.
	stored := strings.ReplaceAll(string(data), "\r\n", "\n")
	switch {
	case err == nil && stored == c.Snapshot:
		return nil
	case update:
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return os.WriteFile(path, []byte(c.Snapshot), 0o644)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no %s yet; --update writes it", path)
	case err != nil:
		return err
	}
	c.Diff = diff(strings.Split(stored, "\n"), strings.Split(c.Snapshot, "\n"))
	return fmt.Errorf("the nodes differ from %s (- expected, + got); --update rewrites it", path)
}

// diff shows the part between the first and the last lines that differ, below the line of the node in which it starts.
func diff(want, got []string) (lines []string) {
	first := 0
	for first < min(len(want), len(got)) && want[first] == got[first] {
		first++
	}
	for min(len(want), len(got)) > first && want[len(want)-1] == got[len(got)-1] {
		want, got = want[:len(want)-1], got[:len(got)-1]
	}
	for _, line := range slices.Backward(want[:first]) {
		if !strings.HasPrefix(line, " ") {
			lines = append(lines, "  "+line)
			break
		}
	}
	show := func(mark string, side []string) {
		for _, line := range side[:min(len(side), maxDiffLines)] {
			lines = append(lines, mark+line)
		}
		if more := len(side) - maxDiffLines; more > 0 {
			lines = append(lines, fmt.Sprintf("%sand %d more lines", mark, more))
		}
	}
	show("- ", want[first:])
	show("+ ", got[first:])
	return lines
}
