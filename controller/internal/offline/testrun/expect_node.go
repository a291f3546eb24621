package testrun

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/offline/podmatch"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// quote shows a value, which is nil if there is none.
func quote[T ~string](value *T) string {
	const most = 500
	switch {
	case value == nil:
		return "nothing"
	case len(*value) > most:
		return strconv.Quote(string(*value)[:most]) + "..."
	}
	return strconv.Quote(string(*value))
}

func (j judge) value(at testspec.Path, want *testspec.Text, got *string) {
	if (want == nil) != (got == nil) || want != nil && string(*want) != *got {
		j.fail(at, "expected %s, got %s", quote(want), quote(got))
	}
}

func (j judge) parameters(at testspec.Path, want map[string]*testspec.Text, list []api.Parameter) {
	values := valuesOf(list)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		var got *string
		if value, found := values[name]; found {
			got = &value
		}
		j.value(at.Key(name), want[name], got)
	}
}

func (j judge) contains(at testspec.Path, want *testspec.Text, got string) {
	switch {
	case want == nil:
	case *want == "" && got != "":
		j.fail(at, "expected nothing, got %s", quote(&got))
	case !strings.Contains(got, string(*want)):
		j.fail(at, "expected it to contain %s, got %s", quote(want), quote(&got))
	}
}

// state checks the message and the times.
func (j judge) state(at testspec.Path, want *testspec.State, n *api.Node, start time.Time) {
	j.contains(at.Field("message"), want.Message, n.Message)
	span := func(field string, want *testspec.Duration, from, to time.Time, relation string, orders ...int) {
		switch got := to.Sub(from); {
		case want == nil:
		case from.IsZero() || to.IsZero():
			j.fail(at.Field(field), "expected %s%s, but it never got that far", relation, time.Duration(*want))
		case !slices.Contains(orders, cmp.Compare(got, time.Duration(*want))):
			j.fail(at.Field(field), "expected %s%s, got %s", relation, time.Duration(*want), got)
		}
	}
	span("startedAfter", want.StartedAfter, j.cluster.Start, start, "", 0)
	span("duration", want.Duration, start, n.FinishedAt.Time, "", 0)
	span("minDuration", want.MinDuration, start, n.FinishedAt.Time, "at least ", 0, 1)
	span("maxDuration", want.MaxDuration, start, n.FinishedAt.Time, "at most ", -1, 0)
}

// course checks a node's phase, message and times.
func (j judge) course(at testspec.Path, want *testspec.State, n *api.Node) {
	if want.Phase != "" && want.Phase != n.Phase {
		j.fail(at.Field("phase"), "expected %s, got %s", want.Phase, strings.TrimSuffix(string(n.Phase)+": "+n.Message, ": "))
	}
	j.state(at, want, n, j.history.startOf(j.w, n))
}

// work checks what a node got, ran and gave.
func (j judge) work(at testspec.Path, want *testspec.NodeFields, n *api.Node) {
	j.parameters(at.Field("outputs"), want.Outputs, outputsOf(n).Parameters)
	j.parameters(at.Field("inputs"), want.Inputs, inputsOf(n).Parameters)
	if want.Result != nil && outputsOf(n).Result == nil {
		j.fail(at.Field("result"), "expected %s, got nothing; a container's result is kept only if a later step reads it", quote(want.Result))
	} else if want.Result != nil {
		j.value(at.Field("result"), want.Result, outputsOf(n).Result)
	}
	if want.ExitCode != nil {
		j.value(at.Field("exitCode"), want.ExitCode, outputsOf(n).ExitCode)
	}
	for _, name := range slices.Sorted(maps.Keys(want.ArtifactsFrom)) {
		j.artifact(at.Field("artifactsFrom").Key(name), storage.Find(inputsOf(n).Artifacts, name), string(want.ArtifactsFrom[name]))
	}
	if want.Pod != nil || want.Container != nil || want.Script != nil {
		j.pod(at, want, n)
	}
}

// artifact checks that an input, which may be nil, is something that a node stored, or a path within that.
func (j judge) artifact(at testspec.Path, input *storage.Artifact, from string) {
	if input == nil || !input.Given() {
		j.fail(at, "expected it to come from %s, got nothing", from)
		return
	}
	stored := func(n *api.Node) bool {
		return slices.ContainsFunc(outputsOf(n).Artifacts, func(a storage.Artifact) bool {
			return a.Key() != "" && strings.HasPrefix(input.Key()+"/", a.Key()+"/")
		})
	}
	if nodes := j.find(at, from); len(nodes) > 0 && !slices.ContainsFunc(withItems(j.w.Workflow, nodes...), stored) {
		j.fail(at, "expected it to come from %s, got the key %q", from, input.Key())
	}
}

// pod checks the last pod that a node has had.
func (j judge) pod(at testspec.Path, want *testspec.NodeFields, n *api.Node) {
	steps := j.history.podsOf(j.w, n)
	if len(steps) == 0 {
		j.fail(at, "expected it to have a pod, but it is a %s node that has had none", n.Type)
		return
	}
	step := steps[len(steps)-1]
	own, script := pod.Authored(step.Pod)
	within := func(field string, part json.RawMessage, whole any) {
		if part == nil {
			return
		}
		for _, m := range podmatch.Within(part, whole) {
			j.fail(at.Field(field).Field(m.Path), "expected %s, got %s", cmp.Or(m.Want, "nothing"), cmp.Or(m.Got, "nothing"))
		}
	}
	within("pod", want.Pod, own)
	if i := slices.IndexFunc(own.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Lead }); i >= 0 {
		within("container", want.Container, own.Spec.Containers[i])
	} else if want.Container != nil {
		j.fail(at.Field("container"), "its pod has no main container of the author's; use pod")
	}
	if script == "" && step.ConfigMap != nil {
		// A script that its container cannot write is among the values there.
		script = strings.Join(slices.Sorted(maps.Values(step.ConfigMap.Data)), "\n")
	}
	j.contains(at.Field("script"), want.Script, script)
}
