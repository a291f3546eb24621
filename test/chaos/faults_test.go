//go:build linux

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"oarlock.dev/oarlock/test/chaos/internal/network"
)

// A fault breaks something, leaves it broken for a while, and repairs it.
type fault struct {
	name   string
	strike func(*lane) error
}

// outages stop and start processes. They are all in one lane, so no two act on the same one.
var outages = []fault{
	{"kill a replica", (*lane).kill},
	{"roll the replicas", (*lane).roll},
	{"scale to three replicas, then five", (*lane).rescale},
	{"restart the API server", (*lane).restartAPIServer},
	{"kill etcd's leader", func(l *lane) error { return l.killMembers(0) }},
	{"cut etcd's leader off from its followers", (*lane).cutOffEtcdLeader},
	{"lose etcd's quorum", func(l *lane) error { return l.killMembers(1) }},
	{"lose etcd's data", func(l *lane) error { return l.bed.etcd.wipe() }},
}

// hindrances keep a running replica from sending or receiving.
var hindrances = slices.Concat(
	[]fault{
		{"freeze a replica", (*lane).freeze},
		cut("one member of etcd", bothWays, func(l *lane) []*network.Host { return hostsOf(pick(l, l.bed.etcd.members)) }),
		cut("everything", bothWays, func(l *lane) []*network.Host { return slices.Concat(etcdHosts(l), apiHosts(l), peerHosts(l)) }),
	},
	cuts("etcd", etcdHosts), cuts("the API server", apiHosts), cuts("its peers", peerHosts),
)

func etcdHosts(l *lane) []*network.Host { return hostsOf(l.bed.etcd.members...) }
func apiHosts(l *lane) []*network.Host  { return []*network.Host{l.bed.front.host} }
func peerHosts(l *lane) []*network.Host { return hostsOf(l.bed.replicas...) }

// A direction says which of a replica's packets are dropped.
type direction string

const (
	bothWays direction = "to and from"
	outward  direction = "to"
	inward   direction = "from"
)

func cuts(what string, others func(*lane) []*network.Host) []fault {
	return []fault{cut(what, bothWays, others), cut(what, outward, others), cut(what, inward, others)}
}

func cut(what string, way direction, others func(*lane) []*network.Host) fault {
	return fault{fmt.Sprintf("drop a replica's packets %s %s", way, what), func(l *lane) error {
		return l.partition(hostsOf(l.victim(l.bed.replicas)), way, others(l))
	}}
}

func (l *lane) partition(these []*network.Host, way direction, those []*network.Host) error {
	if way == inward {
		these, those = those, these
	}
	heal, err := l.bed.network.Cut(these, those)
	switch {
	case err != nil:
		return err
	case way == bothWays:
		return errors.Join(l.partition(these, inward, those), heal())
	}
	return errors.Join(l.hold(), heal())
}

func (l *lane) freeze() error {
	p := l.victim(l.bed.replicas).running()
	if p == nil {
		return nil
	}
	// A signal fails only if the other lane has ended the process.
	_ = p.Signal(syscall.SIGSTOP)
	defer func() { _ = p.Signal(syscall.SIGCONT) }()
	return l.hold()
}

func (l *lane) kill() error {
	r := l.victim(l.bed.replicas[survivorCount:])
	return cmp.Or(r.stop(syscall.SIGKILL), l.hold(), r.start())
}

// roll replaces the replicas that may be stopped one by one, each once the last has had its chance to work.
func (l *lane) roll() error {
	for _, r := range stillRunning(l.bed.replicas[survivorCount:]) {
		if err := cmp.Or(r.stop(syscall.SIGTERM), r.start()); err != nil {
			return err
		}
		l.giveTime(func() bool { return l.bed.shardsOf(r) > 0 })
	}
	return nil
}

func (l *lane) rescale() error {
	if err := cmp.Or(l.bed.scale(usualReplicas-1), l.bed.scale(mostReplicas)); err != nil {
		return err
	}
	l.giveTime(func() bool { return l.bed.shardsOf(l.bed.replicas[mostReplicas-1]) > 0 })
	return nil
}

// restartAPIServer refuses the replicas' connections meanwhile, and for a while after.
func (l *lane) restartAPIServer() error {
	b := l.bed
	return cmp.Or(b.front.close(), b.cluster.RestartControlPlane(b.ctx), l.hold(), b.front.open())
}

// killMembers kills etcd's leader and some of its followers.
func (l *lane) killMembers(followerCount int) error {
	leader, followers, err := l.bed.etcd.roles()
	if err != nil {
		return err
	}
	for _, member := range append(followers[:followerCount], leader) {
		err = errors.Join(err, member.stop(syscall.SIGKILL))
	}
	return cmp.Or(err, l.hold(), l.bed.etcd.restore())
}

func (l *lane) cutOffEtcdLeader() error {
	leader, followers, err := l.bed.etcd.roles()
	if err != nil {
		return err
	}
	return l.partition(hostsOf(leader), bothWays, hostsOf(followers...))
}
