package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/offline/podmatch"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// An aspect is the part of a node in which it differs.
type aspect string

const (
	// A missing node is in the record only, and an extra one in the replay only.
	missing  aspect = "node is only in the record"
	extra    aspect = "node is only in the replay"
	phase    aspect = "phase"
	nodeType aspect = "type"
	input    aspect = "input"
	output   aspect = "output"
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
func (d *difference) steers() bool { return d.aspect != input && d.aspect != inPod }

// compare returns every difference of a run that has been played, in the order of the nodes' names.
func (r *run) compare() (found []difference) {
	wf := r.workflow.Workflow
	replayed := byName(wf)
	names := slices.AppendSeq(slices.Collect(maps.Keys(replayed)), maps.Keys(r.nodes))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = append(found, compareNodes(r.nodes[name], replayed[name])...)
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
		d.ofValues(input, inputValues(recorded), inputValues(replayed)))
	// What a pod leaves when it is stopped depends on how far it had got.
	if stopped := endedByController(recorded) || replayed.PodIP != "" && replayed.Phase == api.Succeeded; !stopped {
		found = append(found, d.ofValues(output, outputValues(recorded.Outputs), outputValues(replayed.Outputs))...)
	}
	return found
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

// comparePods compares each recorded pod with the last that its node had in the replay.
func (r *run) comparePods(replayed map[string]*api.Node) (found []difference) {
	for _, step := range r.podsToCompare() {
		d := difference{recorded: r.nodes[step.Node.Name], replayed: replayed[step.Node.Name]}
		was, wasScript := pod.Authored(r.pods[d.recorded.ID])
		is, isScript := pod.Authored(step.Pod)
		withoutUnknowns(was, is)
		if wasScript != "" && isScript != "" {
			found = append(found, d.of(inPod, "script", &wasScript, &isScript)...)
		}
		reported := map[string]bool{}
		for _, m := range podmatch.Within(is, was) {
			found, reported[m.Path] = append(found, d.of(inPod, m.Path, shown(m.Got), shown(m.Want))...), true
		}
		// The API server and its webhooks add to a pod. So what only the record has counts only if the workflow names it.
		for _, m := range podmatch.Within(was, is) {
			if !reported[m.Path] && m.Got == "" && r.asksFor(m) {
				found = append(found, d.of(inPod, m.Path, shown(m.Want), nil)...)
			}
		}
	}
	return found
}

// podsToCompare leaves out those whose work a helper does, and those with values in a ConfigMap: nothing in them is alike.
func (r *run) podsToCompare() (steps []*runner.Step) {
	seen := map[string]bool{}
	for _, step := range slices.Backward(r.cluster.Steps) {
		n := r.nodes[step.Node.Name]
		if n != nil && r.pods[n.ID] != nil && !seen[n.ID] && step.Call == "" && step.ConfigMap == nil {
			steps, seen[n.ID] = append(steps, step), true
		}
	}
	slices.Reverse(steps)
	return steps
}

// shown turns a value of a podmatch.Mismatch into one of a difference.
func shown(value string) *string {
	if value == "" {
		return nil
	}
	if text, err := strconv.Unquote(value); err == nil {
		return &text
	}
	return &value
}

// chosenByAuthor matches the paths that end in a name which an author has chosen, or in a command.
var chosenByAuthor = regexp.MustCompile(`\]$|\.(command|args)$|^metadata\.(labels|annotations)\.|^spec\.nodeSelector\.|\.resources\.limits\.`)

func (r *run) asksFor(m podmatch.Mismatch) bool {
	inSpec := func(text json.RawMessage) bool { return bytes.Contains(text, []byte(strconv.Quote(m.Name))) }
	status := &r.record.Status
	// Argo adds a volume for each Secret of an artifact. One that the step uses shows in its mounts.
	return m.Name != "" && chosenByAuthor.MatchString(m.Path) && !strings.HasPrefix(m.Path, "spec.volumes") &&
		!strings.HasPrefix(m.Name, "workflows.argoproj.io/") &&
		(inSpec(r.record.Spec) || inSpec(status.StoredWorkflowTemplateSpec) || slices.ContainsFunc(slices.Collect(maps.Values(status.StoredTemplates)), inSpec))
}

// changedByAdmission reports whether a difference is in an image or its pull policy, which Argo had built as Oarlock does.
// Argo's pods carry the template that they were built from, and webhooks that redirect images leave that alone.
func (s *subject) changedByAdmission(d *difference) bool {
	field := d.field[strings.LastIndexByte(d.field, '.')+1:]
	if d.aspect != inPod || d.is == nil || field != "image" && field != "imagePullPolicy" {
		return false
	}
	spec := &s.pods[d.recorded.ID].Spec
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
			return e.Name == wire.EnvTemplate && strings.Contains(e.Value, strconv.Quote(field)+":"+strconv.Quote(*d.is))
		})
	})
}

// withoutUnknowns removes from two pods what a record cannot decide, and what has no effect on the step.
func withoutUnknowns(was, is *corev1.Pod) {
	for _, p := range []*corev1.Pod{was, is} {
		p.ObjectMeta = metav1.ObjectMeta{Name: p.Name, Labels: p.Labels, Annotations: p.Annotations}
		// A deadline counts from the pod's creation, and a stop changes it.
		p.Spec.ActiveDeadlineSeconds, p.Spec.ShareProcessNamespace = nil, nil
	}
	for i := range is.Spec.Containers {
		ours := &is.Spec.Containers[i]
		if len(ours.Command) > 0 && !strings.Contains(ours.Command[0], runner.ImageCommand) {
			continue
		}
		// Argo writes out the command of an image, which the replay cannot look up.
		ours.Command = nil
		for j := range was.Spec.Containers {
			if theirs := &was.Spec.Containers[j]; theirs.Name == ours.Name {
				if theirs.Command = nil; len(ours.Args) == 0 {
					theirs.Args = nil
				}
			}
		}
	}
}
