package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"oarlock.dev/oarlock/deploy/local"
)

const (
	// parallelTests is above the number of cores, because these tests mostly wait.
	parallelTests = "8"
	// patience is how long a test waits for what it sets no bound on.
	patience = 60 * time.Second
	// maxExtensions bounds the spells of patience that a workflow earns by making progress.
	maxExtensions = 5
	// pollInterval is short because most conditions are read from memory.
	pollInterval = 20 * time.Millisecond
)

// Main runs a package's tests on one cluster, which it stores in shared.
func Main(m *testing.M, shared **Cluster) {
	local.Init()
	_ = flag.Set("test.parallel", parallelTests) // The command line is parsed later, and wins.
	cluster, err := open(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	*shared = cluster
	status := m.Run()
	if err := cluster.close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

// InRepository returns the absolute form of a path that starts at the repository's root.
func InRepository(path string) string {
	root, _ := filepath.Abs("../..") // Every suite runs in a folder of test/.
	return filepath.Join(root, path)
}

// Missing skips a test that lacks something from outside the repository, or fails it in CI.
func Missing(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing", what)
	}
	t.Skipf("%s is missing", what)
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await ends the test unless the condition comes to hold.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !eventually(holds) {
		t.Fatalf("waited %s for %s", patience, what)
	}
}

func eventually(holds func() bool) bool {
	for end := time.Now().Add(patience); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
