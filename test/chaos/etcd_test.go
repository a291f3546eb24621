//go:build linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"oarlock.dev/oarlock/test/chaos/internal/network"
)

const (
	// memberProcessName, as the name that the test binary is run under, makes it a member of etcd.
	memberProcessName = "etcd-member"
	memberCount       = 3
)

func clientURL(ip string) url.URL { return url.URL{Scheme: "http", Host: ip + ":2379"} }
func peerURL(ip string) url.URL   { return url.URL{Scheme: "http", Host: ip + ":2380"} }

// runMember serves with etcd's own timing until it fails. A member is named by its IP.
func runMember(dir, ip string, all []string) error {
	config := embed.NewConfig()
	config.Name, config.Dir, config.LogLevel = ip, filepath.Join(dir, ip), "warn"
	config.UnsafeNoFsync = true // Processes die here, but not the machine.
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{clientURL(ip)}, []url.URL{peerURL(ip)}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	var peers []string
	for _, ip := range all {
		peers = append(peers, ip+"="+new(peerURL(ip)).String())
	}
	config.InitialCluster = strings.Join(peers, ",")
	member, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-member.Err()
}

// ensemble is Oarlock's etcd.
type ensemble struct {
	bed       *bed
	dir       string
	members   []*server
	endpoints []string
	// generations has one record for each period between wipes.
	generations []*claims
}

func (b *bed) newEnsemble() *ensemble {
	e := &ensemble{bed: b, dir: filepath.Join(b.dir, "members")}
	var ips []string
	for i := range memberCount {
		member := b.newServer(fmt.Sprint("etcd-", i), "/proc/self/exe")
		ip := member.host.IP.String()
		e.members, ips, e.endpoints = append(e.members, member), append(ips, ip), append(e.endpoints, new(clientURL(ip)).String())
	}
	for i, member := range e.members {
		member.args = append([]string{memberProcessName, e.dir, ips[i]}, ips...)
	}
	return e
}

func (e *ensemble) current() *claims { return e.generations[len(e.generations)-1] }

// startEmpty starts every member with no data.
func (e *ensemble) startEmpty() error {
	if err := os.RemoveAll(e.dir); err != nil {
		return err
	}
	client, err := connectEtcd(e.bed.network, e.endpoints)
	if err != nil {
		return err
	}
	e.generations = append(e.generations, e.bed.recordClaims(client))
	return e.restore()
}

// connectEtcd returns a client that no cut affects, and that is quick to find a member again.
func connectEtcd(through *network.Network, endpoints []string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return through.Dial(ctx, "tcp", address) }),
		quickReconnect,
	}})
}

var quickReconnect = grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: pollInterval, Multiplier: 1, MaxDelay: pollInterval},
	MinConnectTimeout: callTimeout,
})

// restore starts the members that are down, and waits until all follow one leader.
func (e *ensemble) restore() error {
	for _, member := range e.members {
		if member.running() == nil {
			if err := member.start(); err != nil {
				return err
			}
		}
	}
	_, _, err := e.roles()
	return err
}

// roles waits until every member names the same leader.
func (e *ensemble) roles() (leader *server, followers []*server, err error) {
	err = e.bed.await("etcd's members to agree on a leader", func() bool {
		leader, followers = nil, nil
		named := map[uint64]bool{}
		for i, member := range e.members {
			ctx, cancel := context.WithTimeout(e.bed.ctx, callTimeout)
			status, err := e.current().client.Status(ctx, e.endpoints[i])
			cancel()
			if err != nil {
				return false
			}
			named[status.Leader] = true
			if status.Leader == status.Header.MemberId {
				leader = member
			} else {
				followers = append(followers, member)
			}
		}
		return leader != nil && len(named) == 1
	})
	return leader, followers, err
}

// wipe deletes all of etcd's data and starts a new etcd as fast as it can, while the replicas still believe in their old
// leases.
func (e *ensemble) wipe() error {
	// The replicas are cut off first, so that the record holds all that they were told.
	heal, err := e.bed.network.Cut(hostsOf(e.members...), hostsOf(e.bed.replicas...))
	if err != nil {
		return err
	}
	if err := e.current().finish(); err != nil {
		return err
	}
	e.current().wiped = now()
	lapse := time.After(longestSession)
	for _, member := range e.members {
		err = errors.Join(err, member.stop(syscall.SIGKILL))
	}
	err = errors.Join(err, heal(), e.startEmpty())
	<-lapse // The history allows for one forgotten etcd at a time.
	return err
}
