//go:build linux

package nodes

import (
	"flag"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/nodes/internal/multinode"
)

var (
	archive = flag.String("archive", "", "the archive of `make images`; without it, the test is skipped")
	image   = flag.String("image", "oarlock:dev", "the name of the image in that archive")
	every   = flag.Duration("every", 5*time.Second, "the time between the workflows of the load")
)

func TestMain(m *testing.M) {
	multinode.Init()
	flag.Parse()
	if multinode.Isolated() || *archive == "" || len(missing()) > 0 {
		m.Run()
	} else if err := multinode.Isolate(); err != nil {
		log.Fatal(err)
	}
}

func missing() []string { return multinode.Missing("helm") }

func TestNodesAreLostAndDrained(t *testing.T) {
	if *archive == "" {
		t.Skip("run `make nodes`")
	}
	if !multinode.Isolated() {
		rig.Missing(t, strings.Join(missing(), ", "))
	}
	tr := newTrial(t)
	stopLoad := tr.startLoad()
	tr.retryOnEveryNode()

	// Each fault hits another node. The first two hit the one with etcd's leader.
	cut := tr.etcdLeadersNode(nil)
	tr.partition(cut)
	lost := tr.etcdLeadersNode(cut)
	drained := tr.cluster.Nodes[slices.IndexFunc(tr.cluster.Nodes, func(n *multinode.Node) bool { return n != cut && n != lost })]
	tr.loseAndDrain(lost, drained)

	stopLoad()
	tr.judgeWorkflows()
	tr.judgeLocks()
	tr.expectNothingLeft()
}
