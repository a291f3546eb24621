package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// period is the kubelet's CFS period, in microseconds. A process gets its share of each period.
	period = 100_000
	// MinShare is the least that the kernel grants.
	MinShare = 0.01
)

// A cgroup is one of the harness's own, with a CPU quota.
type cgroup struct{ dir string }

// CanLimit returns an error if controllers cannot be limited to a share of a core on this machine.
func CanLimit() error {
	group, err := newCgroup(MinShare)
	if err != nil {
		return err
	}
	return group.remove()
}

func newCgroup(share float64) (_ *cgroup, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("hold a replica to a share of a core: %w\n"+
				"That takes root, or a cgroup whose cpu controller is delegated to you. --cpu 0 runs without the limit", err)
		}
	}()
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	own, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	parent, settings, err := quota(cgroupRoot, own, share)
	if err != nil {
		return nil, err
	}
	group := &cgroup{}
	if group.dir, err = os.MkdirTemp(parent, "oarlock-bench-"); err != nil {
		return nil, err
	}
	for _, s := range settings {
		if err := group.set(s); err != nil {
			return nil, errors.Join(err, group.remove())
		}
	}
	return group, nil
}

type setting struct{ file, value string }

// quota says where a process in these cgroups can make one with a CPU quota, and what to write into it.
func quota(root string, own []procfs.Cgroup, share float64) (parent string, _ []setting, _ error) {
	allowed := strconv.Itoa(int(share * period))
	if i := slices.IndexFunc(own, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, "cpu") }); i >= 0 {
		return filepath.Join(root, "cpu", own[i].Path), []setting{{"cpu.cfs_period_us", strconv.Itoa(period)}, {"cpu.cfs_quota_us", allowed}}, nil
	}
	// In cgroup v2, a cgroup that holds processes, as ours does, cannot have children with limits. Use an ancestor instead.
	if i := slices.IndexFunc(own, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 }); i >= 0 {
		for dir := filepath.Join(root, own[i].Path); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
			controllers, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control")) // Unread, it offers none.
			if slices.Contains(strings.Fields(string(controllers)), "cpu") {
				return dir, []setting{{"cpu.max", allowed + " " + strconv.Itoa(period)}}, nil
			}
		}
	}
	return "", nil, fmt.Errorf("no cgroup under %s offers the cpu controller", root)
}

func (c *cgroup) set(s setting) error {
	return os.WriteFile(filepath.Join(c.dir, s.file), []byte(s.value), 0o600)
}

func (c *cgroup) add(pid int) error { return c.set(setting{"cgroup.procs", strconv.Itoa(pid)}) }

func (c *cgroup) remove() error { return os.Remove(c.dir) }
