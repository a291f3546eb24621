package replay

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// An aspect is the part of a node in which it differs.
type aspect string

const (
	// A missing node is in the record only, and an extra one in the replay only.
	missing  aspect = "node is only in the record"
	extra    aspect = "node is only in the replay"
	phase    aspect = "phase"
	nodeType aspect = "type"
	template aspect = "template"
	input    aspect = "input"
	output   aspect = "output"
	edges    aspect = "the nodes that come next"
	inPod    aspect = "pod"
)

// A difference is one value that a replay has otherwise than its record.
type difference struct {
	// recorded and replayed are the node on each side, or nil. Both are nil if it concerns the workflow as a whole.
	recorded, replayed *api.Node
	aspect             aspect
	// field names the input, the output or the part of the pod.
	field string
	// was and is are the two values. They are nil where there is none.
	was, is *string
}

func (d *difference) node() *api.Node { return cmp.Or(d.recorded, d.replayed, &api.Node{}) }

// steers reports whether the difference can change what happens next. An input cannot, since the results are the record's.
func (d *difference) steers() bool {
	return d.aspect != input && d.aspect != edges && d.aspect != inPod
}

// compare returns every difference of a run that has been played, in the order of the nodes' names.
func (r *run) compare() (found []difference) {
	wf := r.workflow.Workflow
	replayed := byName(wf)
	names := slices.AppendSeq(slices.Collect(maps.Keys(replayed)), maps.Keys(r.nodes))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = append(found, compareNodes(r.nodes[name], replayed[name])...)
	}
	// Edges follow from which nodes there are, and how they ended.
	if !slices.ContainsFunc(found, func(d difference) bool { return d.steers() }) {
		for _, name := range slices.Sorted(maps.Keys(replayed)) {
			d := difference{recorded: r.nodes[name], replayed: replayed[name]}
			found = append(found, d.of(edges, "", childrenOf(r.record, d.recorded), childrenOf(wf, d.replayed))...)
		}
	}
	whole := difference{}
	found = append(found, whole.of(phase, "", new(string(r.record.Status.Phase)), new(string(wf.Status.Phase)))...)
	found = append(found, whole.ofValues(output, outputValues(r.record.Status.Outputs), outputValues(wf.Status.Outputs))...)
	return append(found, r.comparePods(replayed)...)
}

// of returns the difference in one value, if there is one.
func (d difference) of(a aspect, field string, was, is *string) []difference {
	if (was == nil) == (is == nil) && (was == nil || *was == *is) {
		return nil
	}
	d.aspect, d.field, d.was, d.is = a, field, was, is
	return []difference{d}
}

func (d difference) ofValues(a aspect, was, is map[string]*string) (found []difference) {
	all := maps.Clone(was)
	maps.Copy(all, is)
	for _, field := range slices.Sorted(maps.Keys(all)) {
		found = append(found, d.of(a, field, was[field], is[field])...)
	}
	return found
}

func compareNodes(recorded, replayed *api.Node) []difference {
	d := difference{recorded: recorded, replayed: replayed}
	switch {
	case replayed == nil:
		return d.of(missing, "", new(string(recorded.Phase)), nil)
	case recorded == nil:
		return d.of(extra, "", nil, new(string(replayed.Phase)))
	case recorded.Phase != replayed.Phase:
		return d.of(phase, "", new(string(recorded.Phase)), new(string(replayed.Phase)))
	}
	found := slices.Concat(
		d.of(nodeType, "", new(string(recorded.Type)), new(string(replayed.Type))),
		d.of(template, "", new(recorded.Template()), new(replayed.Template())),
		d.of(output, "from a cache", cacheHit(recorded), cacheHit(replayed)),
		d.ofValues(input, inputValues(recorded), inputValues(replayed)))
	// What a pod leaves when it is stopped depends on how far it had got.
	if stopped := endedByController(recorded) || replayed.PodIP != "" && replayed.Phase == api.Succeeded; !stopped {
		found = append(found, d.ofValues(output, outputValues(recorded.Outputs), outputValues(replayed.Outputs))...)
	}
	return found
}

func childrenOf(wf *api.Workflow, n *api.Node) *string {
	var names []string
	for _, id := range n.Children {
		if child := wf.Status.Nodes[id]; child != nil {
			names = append(names, strings.TrimPrefix(child.Name, wf.Name))
		}
	}
	slices.Sort(names)
	return new(strings.Join(slices.Compact(names), " "))
}

func cacheHit(n *api.Node) *string {
	return new(strconv.FormatBool(n.Memoization != nil && n.Memoization.Hit))
}

func inputValues(n *api.Node) map[string]*string {
	return valuesOf(inputsOf(n).Parameters, inputsOf(n).Artifacts)
}

func outputValues(o *api.Outputs) map[string]*string {
	o = cmp.Or(o, &api.Outputs{})
	values := valuesOf(o.Parameters, o.Artifacts)
	values["result"], values["exitCode"] = o.Result, o.ExitCode
	return values
}

// valuesOf has an artifact's key for its value, since the rest of its location may be left to the repository.
func valuesOf(parameters []api.Parameter, artifacts []storage.Artifact) map[string]*string {
	values := map[string]*string{}
	for _, p := range parameters {
		values["parameter "+p.Name] = (*string)(p.Value)
	}
	for _, a := range artifacts {
		if a.Key() != "" {
			values["artifact "+a.Name] = new(a.Key())
		} else if a.Given() {
			location, _ := json.Marshal(a.Location) // It was JSON.
			values["artifact "+a.Name] = new(string(location))
		}
	}
	return values
}
