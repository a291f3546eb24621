package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/prometheus/procfs"
)

func TestQuota(t *testing.T) {
	root := t.TempDir()
	for dir, controllers := range map[string]string{"user": "cpuset cpu memory", "user/apps": "cpuset memory", "user/apps/shell": ""} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, dir, "cgroup.subtree_control"), []byte(controllers+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	v2 := procfs.Cgroup{Path: "/user/apps/shell"}
	v1 := procfs.Cgroup{HierarchyID: 3, Controllers: []string{"cpu", "cpuacct"}, Path: "/session"}

	parent, settings, err := quota(root, []procfs.Cgroup{v2, v1}, 0.05)
	if want := []setting{{"cpu.cfs_period_us", "100000"}, {"cpu.cfs_quota_us", "5000"}}; err != nil || parent != root+"/cpu/session" || !slices.Equal(settings, want) {
		t.Errorf("version 1: %s, %v, %v", parent, settings, err)
	}
	parent, settings, err = quota(root, []procfs.Cgroup{v2}, 0.05)
	if want := []setting{{"cpu.max", "5000 100000"}}; err != nil || parent != root+"/user" || !slices.Equal(settings, want) {
		t.Errorf("version 2: %s, %v, %v", parent, settings, err)
	}
	if parent, _, err = quota(root, []procfs.Cgroup{{Path: "/system"}}, 0.05); err == nil {
		t.Errorf("with no cpu controller: %s", parent)
	}
}
