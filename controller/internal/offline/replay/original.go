package replay

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// An original is what a record says that its workflow was, and had around it, before it ran.
type original struct {
	record *api.Workflow
	// nodes are the record's, by name.
	nodes map[string]*api.Node
	// spec is without what a client wrote to end the run, and shutdown is the strategy that this amounted to.
	spec     json.RawMessage
	shutdown spec.Shutdown
	// templates and configMaps hold what the record has kept of each.
	templates  map[plan.Ref]rawSpec
	configMaps map[string]map[string]string
	memos      map[runner.MemoKey]*engine.Memo
}

// rawSpec is a spec of which only a field or two is read.
type rawSpec map[string]json.RawMessage

func rawSpecOf(written json.RawMessage) (s rawSpec) {
	_ = json.Unmarshal(written, &s) // The engine says what is wrong with a spec.
	return s
}

func (s rawSpec) encode() json.RawMessage {
	data, _ := json.Marshal(s) // It was JSON.
	return data
}

// withoutShutdown returns a spec as it was before any client ended the run, and how that was done.
func withoutShutdown(written json.RawMessage) (s rawSpec, shutdown spec.Shutdown) {
	s = rawSpecOf(written)
	_ = json.Unmarshal(s["shutdown"], &shutdown)
	// Kubeflow Pipelines ends a run in this way.
	if string(s["activeDeadlineSeconds"]) == "0" {
		shutdown = cmp.Or(shutdown, spec.Stop)
		delete(s, "activeDeadlineSeconds")
	}
	delete(s, "shutdown")
	delete(s, "suspend")
	return s, shutdown
}

func originalOf(record *api.Workflow) *original {
	o := &original{
		record: record, nodes: byName(record), templates: map[plan.Ref]rawSpec{},
		configMaps: map[string]map[string]string{}, memos: map[runner.MemoKey]*engine.Memo{},
	}
	own, shutdown := withoutShutdown(record.Spec)
	o.spec, o.shutdown = own.encode(), shutdown
	var base spec.WorkflowTemplateRef
	if stored := record.Status.StoredWorkflowTemplateSpec; stored != nil && json.Unmarshal(own["workflowTemplateRef"], &base) == nil {
		merged, _ := withoutShutdown(stored)
		delete(merged, "workflowTemplateRef")
		o.templates[plan.Ref{Name: base.Name, Cluster: base.ClusterScope}] = merged
	}
	stored := map[plan.Ref][]json.RawMessage{}
	for _, key := range slices.Sorted(maps.Keys(record.Status.StoredTemplates)) {
		if ref := plan.ParseScope(key[:max(0, strings.LastIndexByte(key, '/'))]); ref.Name != "" {
			stored[ref] = append(stored[ref], record.Status.StoredTemplates[key])
		}
	}
	for ref, templates := range stored {
		o.templates[ref] = withTemplates(o.templates[ref], templates)
	}
	for _, n := range o.nodes {
		o.noteConfigMaps(n)
	}
	o.noteMemos()
	return o
}

func byName(wf *api.Workflow) map[string]*api.Node {
	nodes := make(map[string]*api.Node, len(wf.Status.Nodes))
	for _, n := range wf.Status.Nodes {
		nodes[n.Name] = n
	}
	return nodes
}

// withTemplates returns a spec, which may be nil, with those of some more templates whose names it lacks.
func withTemplates(s rawSpec, more []json.RawMessage) rawSpec {
	var all []json.RawMessage
	_ = json.Unmarshal(s["templates"], &all) // There may be none.
	seen := map[string]bool{}
	all = slices.DeleteFunc(append(all, more...), func(t json.RawMessage) bool {
		var template struct{ Name string }
		_ = json.Unmarshal(t, &template)
		repeated := seen[template.Name]
		seen[template.Name] = true
		return repeated
	})
	merged := rawSpec{}
	maps.Copy(merged, s)
	merged["templates"], _ = json.Marshal(all) // They were JSON.
	return merged
}

// noteConfigMaps keeps the values that a node's inputs took from ConfigMaps.
func (o *original) noteConfigMaps(n *api.Node) {
	for _, p := range inputsOf(n).Parameters {
		if p.Value != nil && p.ValueFrom != nil && p.ValueFrom.ConfigMapKeyRef != nil {
			ref := p.ValueFrom.ConfigMapKeyRef
			if o.configMaps[ref.Name] == nil {
				o.configMaps[ref.Name] = map[string]string{}
			}
			o.configMaps[ref.Name][ref.Key] = string(*p.Value)
		}
	}
}

// noteMemos keeps the cache entries that an earlier workflow had made: those that were hit, and never missed.
func (o *original) noteMemos() {
	missed := map[runner.MemoKey]bool{}
	for _, n := range o.nodes {
		if m := n.Memoization; m != nil && m.Hit {
			o.memos[runner.MemoKey{Cache: m.CacheName, Key: m.Key}] = &engine.Memo{NodeID: n.ID, Outputs: n.Outputs, CreatedAt: o.record.Status.FinishedAt}
		} else if m != nil {
			missed[runner.MemoKey{Cache: m.CacheName, Key: m.Key}] = true
		}
	}
	maps.DeleteFunc(o.memos, func(key runner.MemoKey, _ *engine.Memo) bool { return missed[key] })
}

// wasRerun says how a client made the record the sum of several runs, or returns "".
func (o *original) wasRerun() string {
	for _, n := range o.nodes {
		if n.Type == api.TypeSkipped && statustext.KeptByResubmit.Is(n.Message) {
			return "it is a memoized resubmit, and has nodes of an earlier workflow"
		}
	}
	retried := o.record.Labels[labelAction] == "Retry"
	for _, n := range o.nodes {
		retried = retried || !n.StartedAt.IsZero() && n.StartedAt.Before(&o.record.Status.StartedAt)
	}
	if retried {
		return "a client retried it, which removed the nodes of its first run"
	}
	return ""
}

// labelAction is where Argo Server notes the last thing that a client did.
const labelAction = "workflows.argoproj.io/action"

// submitted returns a new copy of what was submitted.
func (o *original) submitted() *api.Workflow {
	r := o.record
	wf := &api.Workflow{TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflow}, Spec: o.spec}
	wf.ObjectMeta = metav1.ObjectMeta{
		Name: r.Name, Namespace: cmp.Or(r.Namespace, metav1.NamespaceDefault), UID: r.UID, CreationTimestamp: r.CreationTimestamp,
		Labels: maps.Clone(r.Labels), Annotations: maps.Clone(r.Annotations),
	}
	byController := func(key, _ string) bool {
		return strings.HasPrefix(key, "oarlock.dev/") || slices.Contains([]string{api.LabelCompleted, api.LabelPhase, api.LabelArchiving}, key)
	}
	maps.DeleteFunc(wf.Labels, byController)
	maps.DeleteFunc(wf.Annotations, byController)
	return wf
}

func inputsOf(n *api.Node) *api.Inputs { return cmp.Or(n.Inputs, &api.Inputs{}) }

func outputsOf(n *api.Node) *api.Outputs { return cmp.Or(n.Outputs, &api.Outputs{}) }
