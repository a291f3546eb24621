package graph

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

func graphOf(count int, edit func(i int, n *api.Node)) *Graph {
	wf := &api.Workflow{Status: api.Status{Nodes: map[string]*api.Node{}}}
	for i := range count {
		n := &api.Node{ID: strconv.Itoa(i), Name: "n" + strconv.Itoa(i), Type: api.TypePod}
		edit(i, n)
		wf.Status.Nodes[n.ID] = n
	}
	wf.Name = "0"
	return New(wf)
}

func TestSumsOfAForgedGraphAreBounded(t *testing.T) {
	resources := api.ResourcesDuration{}
	for i := range 2 * maxResources {
		resources[corev1.ResourceName(strconv.Itoa(i))] = 1
	}
	circle := graphOf(1000, func(i int, n *api.Node) { n.BoundaryID, n.ResourcesDuration = strconv.Itoa((i+1)%1000), resources })
	if _, total := circle.Totals(); len(total) > maxResources || len(circle.entry("0").contained.resources) > 0 {
		t.Errorf("%d resources are told apart, and %d are added up around a circle of owners", len(total), len(circle.entry("0").contained.resources))
	}

	// The root numbers the pods. A hub then reaches every other one, so that its runs cannot be joined.
	const pods, hub = 5000, 5001
	wide := graphOf(2*pods, func(i int, n *api.Node) {
		switch {
		case i == 0 || i == hub:
			for pod := 1; pod <= pods; pod += 1 + i/hub {
				n.Children = append(n.Children, strconv.Itoa(pod))
			}
		case i > hub:
			n.Type, n.Children = api.TypeSteps, []string{strconv.Itoa(hub)}
		}
	})
	if wide.SumDownstream(); wide.Get("5002").Progress == "" || wide.Get("9999").Progress != "" {
		t.Errorf("the first sum is %q and the last %q, want the work to end between them", wide.Get("5002").Progress, wide.Get("9999").Progress)
	}
}
