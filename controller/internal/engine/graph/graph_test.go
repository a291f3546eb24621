package graph_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
)

func newGraph() (*api.Workflow, *graph.Graph) {
	wf := &api.Workflow{}
	wf.Name = "w"
	g := graph.New(wf)
	g.Add(api.Node{Name: "w", Type: api.TypeDAG, Phase: api.Running}, nil)
	return wf, g
}

func add(g *graph.Graph, name string, kind api.NodeType, parents ...string) string {
	return g.Add(api.Node{Name: name, Type: kind, Phase: api.Running, BoundaryID: "w"}, parents).ID
}

func setPhase(g *graph.Graph, id string, phase api.Phase) {
	g.Update(id, func(n *api.Node) { n.Phase = phase })
}

func TestFinishedNodeOnlyGainsEdges(t *testing.T) {
	_, g := newGraph()
	a := add(g, "w.a", api.TypePod, "w")
	setPhase(g, a, api.Succeeded)
	g.Flush()
	finished := g.Get(a)

	setPhase(g, a, api.Pending)
	if changes := g.Flush(); g.Get(a) != finished || len(changes) > 0 {
		t.Fatalf("it changed: %v", changes)
	}
	want := *finished
	want.Children = []string{add(g, "w.b", api.TypePod, a)}
	if diff := cmp.Diff(&want, g.Get(a)); diff != "" || finished.Children != nil {
		t.Errorf("the old record has children %v, and the new one differs by:\n%s", finished.Children, diff)
	}
}

func TestGraphsOverTheSameNodesDoNotShareEdges(t *testing.T) {
	wf, first := newGraph()
	for _, name := range []string{"w.a", "w.b", "w.c"} {
		add(first, name, api.TypePod, "w")
	}
	other := *wf
	other.Status.Nodes = maps.Clone(wf.Status.Nodes)
	second := graph.New(&other)
	mine := add(first, "w.mine", api.TypePod, "w")
	add(second, "w.theirs", api.TypePod, "w")
	if got := first.Get("w").Children[3]; got != mine {
		t.Errorf("the fourth child is %s, want %s", got, mine)
	}
}

func TestCollidingNamesKeepTheirOwnRecords(t *testing.T) {
	const a, b = "w[0].s15093", "w[0].s964830"
	wf, g := newGraph()
	if add(g, a, api.TypePod, "w") != api.NodeID("w", b) || g.Named(b) != nil {
		t.Fatal("the names do not collide, or one is taken for the other")
	}
	id := g.FreeID(b)
	add(g, b, api.TypePod, "w")
	for _, g := range []*graph.Graph{g, graph.New(wf)} {
		if g.Named(a).Name != a || g.Named(b).Name != b || g.Named(b).ID != id {
			t.Errorf("got %v and %v", g.Named(a), g.Named(b))
		}
	}
}

func TestOutbound(t *testing.T) {
	_, g := newGraph()
	group := add(g, "w.a", api.TypeTaskGroup, "w")
	retry := add(g, "w.a(0:x)", api.TypeRetry, group)
	add(g, "w.a(0:x)(0)", api.TypePod, retry)
	last := add(g, "w.a(0:x)(1)", api.TypePod, retry)
	cutShort := add(g, "w.a(1:y)", api.TypeSteps, group)
	inner := add(g, "w.a(1:y)[0].s", api.TypePod, add(g, "w.a(1:y)[0]", api.TypeStepGroup, cutShort))
	add(g, "w.b", api.TypePod, inner)
	if got, want := g.Outbound([]*api.Node{g.Get(group)}), []string{last, inner}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// randomGraph has groups and pods, each after up to three earlier nodes.
func randomGraph(seed uint64) (*api.Workflow, *graph.Graph) {
	random := rand.New(rand.NewPCG(seed, 0))
	wf, g := newGraph()
	ids := []string{"w"}
	for i := range 60 {
		parents := random.Perm(len(ids))[:min(len(ids), random.IntN(3)+1)]
		var parentIDs []string
		for _, p := range parents {
			parentIDs = append(parentIDs, ids[p])
		}
		ids = append(ids, add(g, fmt.Sprintf("w.n%d", i), []api.NodeType{api.TypePod, api.TypeSteps}[random.IntN(2)], parentIDs...))
		setPhase(g, ids[1+random.IntN(i+1)], []api.Phase{api.Succeeded, api.Failed, api.Pending}[random.IntN(3)])
		if random.IntN(4) == 0 {
			g.OpenPods()
			g.Flush()
		}
	}
	g.Flush()
	return wf, g
}

func TestKeptIndexesEqualFreshOnes(t *testing.T) {
	indexes := func(g *graph.Graph) string {
		progress, _ := g.Totals()
		return fmt.Sprint(g.OpenPods(), g.Pods(), g.Load("w"), g.OpenMembers("w"), g.Bytes(), progress)
	}
	for seed := range uint64(50) {
		wf, g := randomGraph(seed)
		if kept, fresh := indexes(g), indexes(graph.New(wf)); kept != fresh {
			t.Fatalf("seed %d:\nkept  %s\nfresh %s", seed, kept, fresh)
		}
		if total, _ := g.Totals(); g.Get("w").Progress != total {
			t.Fatalf("seed %d: the root has %s of %s", seed, g.Get("w").Progress, total)
		}
	}
}

func TestSumDownstreamCountsEachNodeOnce(t *testing.T) {
	for seed := range uint64(50) {
		_, g := randomGraph(seed)
		g.SumDownstream()
		for _, n := range g.All() {
			done, total, seen := 0, 0, map[string]bool{}
			for queue := slices.Clone(n.Children); len(queue) > 0; queue = queue[1:] {
				if child := g.Get(queue[0]); !seen[child.ID] {
					seen[child.ID], queue = true, append(queue, child.Children...)
					if child.Type == api.TypePod {
						total++
					}
					if child.Type == api.TypePod && child.Phase == api.Succeeded {
						done++
					}
				}
			}
			if want := fmt.Sprintf("%d/%d", done, total); n.Type != api.TypePod && total > 0 && n.Progress != want {
				t.Fatalf("seed %d: %s has %s, want %s", seed, n.Name, n.Progress, want)
			}
		}
	}
}

func TestDamagedGraphIsTolerated(t *testing.T) {
	wf := &api.Workflow{}
	wf.Name = "w"
	wf.Status.Nodes = map[string]*api.Node{
		"w":    {ID: "w", Name: "w", Type: api.TypeSteps, BoundaryID: "a", Children: []string{"a", "gone"}, OutboundNodes: []string{"w"}},
		"a":    {ID: "a", Name: "w.a", Type: api.TypePod, BoundaryID: "w", Children: []string{"w"}, Progress: "many"},
		"null": nil,
	}
	g := graph.New(wf)
	g.PruneEdges()
	g.Outbound(g.All())
	g.SumDownstream()
	if root := g.Get("w"); g.Len() != 2 || len(root.Children) != 1 || root.Progress != "0/1" {
		t.Errorf("got %d nodes, and the root %+v", g.Len(), root)
	}
}
