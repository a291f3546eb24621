package local

import (
	"errors"
	"os/exec"
)

// ControlPlanePid returns the ID of the one process that is the API server, etcd and the garbage collector.
func (c *Cluster) ControlPlanePid() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.parts[0].cmd.Process.Pid
}

// StartPeer runs another controller in the place of a replica, to compare the two. It is logged and stopped as a
// replica is. It has no HTTPAddress, so WaitReady is of no use while it runs.
func (c *Cluster) StartPeer(name string, cmd *exec.Cmd) (*Replica, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return nil, errors.New("start a peer: the cluster is stopped")
	}
	p, err := startProcess(name, cmd, c.folder.log(name))
	if err != nil {
		return nil, err
	}
	peer := &Replica{process: p}
	c.replicas = append(c.replicas, peer)
	return peer, nil
}
