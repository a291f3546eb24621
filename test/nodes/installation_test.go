//go:build linux

package nodes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/nodes/internal/multinode"
)

// The names of the chart's two kinds of pod. It makes three of each.
const (
	replicas = "oarlock-controller"
	members  = "oarlock-etcd"
	copies   = 3
)

// An installation is Oarlock on a cluster.
type installation struct {
	t       *testing.T
	cluster *multinode.Cluster
	admin   *rig.Cluster
}

// installOn returns once each node has a replica and a member of etcd.
func installOn(t *testing.T, c *multinode.Cluster) installation {
	in := installation{t, c, rig.Connect(t, c.Kubeconfig())}
	rig.Check(t, c.Load(*archive))
	for range copies {
		in.addVolume()
	}
	in.admin.Run(t, "helm", "install", "oarlock", rig.InRepository("deploy/chart"), "--namespace", install.DefaultNamespace, "--create-namespace",
		"--set", "image="+*image, "--set", "etcd.image="+multinode.Etcd)
	in.awaitWhole()
	for _, n := range c.Nodes {
		in.expectOn(n)
	}
	return in
}

func (in installation) addVolume() {
	folder, err := in.cluster.NewVolume()
	rig.Check(in.t, err)
	_, err = in.admin.Kube.CoreV1().PersistentVolumes().Create(in.t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "volume-"},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("2Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}},
		},
	}, metav1.CreateOptions{})
	rig.Check(in.t, err)
}

func (in installation) kubectl(args ...string) {
	in.t.Helper()
	in.admin.Run(in.t, "kubectl", args...)
}

// ready returns the pods of a kind that are ready and are not being deleted.
func (in installation) ready(kind string) []corev1.Pod {
	pods, err := in.admin.Kube.CoreV1().Pods(install.DefaultNamespace).List(in.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + kind})
	rig.Check(in.t, err)
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || !slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
}

// readyOn returns the names of such pods on a node.
func (in installation) readyOn(n *multinode.Node, kind string) (names []string) {
	for _, p := range in.ready(kind) {
		if p.Spec.NodeName == n.Name {
			names = append(names, p.Name)
		}
	}
	return names
}

// awaitWhole waits until all pods are ready, and the replicas share the shards.
func (in installation) awaitWhole() {
	in.t.Helper()
	await(in.t, func() error {
		working, serving := in.ready(replicas), in.ready(members)
		if len(working) != copies || len(serving) != copies {
			return fmt.Errorf("%d replicas and %d members of etcd are ready", len(working), len(serving))
		}
		owned := in.shardsByOwner()
		if len(owned) != copies || slices.ContainsFunc(working, func(p corev1.Pod) bool { return owned[p.Name] == 0 }) {
			return fmt.Errorf("the shards' owners are %v", owned)
		}
		return nil
	})
}

func (in installation) shardsByOwner() map[string]int {
	owned := map[string]int{}
	for _, owner := range in.admin.Owners(in.t) {
		owned[owner.Replica]++
	}
	return owned
}

// expectOn ends the test unless a node has one member of etcd, and replicas that own shards. It returns the replicas' names.
func (in installation) expectOn(n *multinode.Node) []string {
	in.t.Helper()
	working, owned := in.readyOn(n, replicas), in.shardsByOwner()
	if len(working) == 0 || owned[working[0]] == 0 || len(in.readyOn(n, members)) != 1 {
		in.t.Fatalf("%s has replicas %v and members %v, and the shards' owners are %v", n.Name, working, in.readyOn(n, members), owned)
	}
	return working
}

// awaitTakeover waits until every shard has an owner that is not among some replicas.
func (in installation) awaitTakeover(from []string) {
	in.t.Helper()
	await(in.t, func() error {
		if owned := in.shardsByOwner(); owned[""] > 0 || slices.ContainsFunc(from, func(name string) bool { return owned[name] > 0 }) {
			return fmt.Errorf("%v are gone, and the shards' owners are %v", from, owned)
		}
		return nil
	})
}

// askEtcd calls a member with the certificate that the replicas use.
func (in installation) askEtcd(member corev1.Pod, ask func(context.Context, *clientv3.Client) error) error {
	secret, err := in.admin.Kube.CoreV1().Secrets(install.DefaultNamespace).Get(in.t.Context(), install.EtcdSecret, metav1.GetOptions{})
	rig.Check(in.t, err)
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	rig.Check(in.t, err)
	roots, err := cert.NewPoolFromBytes(secret.Data[install.TrustedKey])
	rig.Check(in.t, err)
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + pair.Leaf.DNSNames[0] + ":2379"}, Logger: zap.NewNop(),
		TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots},
		// The certificate has only names, and this process does not use the cluster's DNS.
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", member.Status.PodIP+":2379")
		})},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(in.t.Context(), 5*time.Second)
	defer cancel()
	return ask(ctx, client)
}

// etcdLeadersNode returns the node that has etcd's leader. If that is the one to spare, it has another member take over.
func (in installation) etcdLeadersNode(spare *multinode.Node) (found *multinode.Node) {
	in.t.Helper()
	await(in.t, func() error {
		var follower uint64
		var leader *corev1.Pod
		for _, member := range in.ready(members) {
			err := in.askEtcd(member, func(ctx context.Context, client *clientv3.Client) error {
				status, err := client.Status(ctx, client.Endpoints()[0])
				if err == nil && status.Leader == status.Header.MemberId {
					leader = &member
				} else if err == nil {
					follower = status.Header.MemberId
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if leader == nil {
			return errors.New("etcd has no leader")
		}
		found = in.cluster.Nodes[slices.IndexFunc(in.cluster.Nodes, func(n *multinode.Node) bool { return n.Name == leader.Spec.NodeName })]
		if found != spare {
			return nil
		}
		return errors.Join(fmt.Errorf("etcd's leader is on %s", spare.Name), in.askEtcd(*leader, func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.MoveLeader(ctx, follower)
			return err
		}))
	})
	return found
}
