package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/deploy/local"
)

const (
	// parallelTests is above the number of cores, because these tests mostly wait.
	parallelTests = "8"
	// waitTimeout is how long a test waits for something, unless it sets a limit of its own.
	waitTimeout = 60 * time.Second
	// maxExtensions is how many times waitTimeout a test waits for a workflow that keeps changing.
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

// Await waits for a condition, and ends the test if it does not hold in time.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !eventually(holds) {
		t.Fatalf("waited %s for %s", waitTimeout, what)
	}
}

func eventually(holds func() bool) bool {
	condition := func(context.Context) (bool, error) { return holds(), nil }
	return wait.PollUntilContextTimeout(context.Background(), pollInterval, waitTimeout, true, condition) == nil
}
