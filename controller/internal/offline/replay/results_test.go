package replay

import (
	"fmt"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

// endedAs returns the record of a workflow whose one step has failed in some way. exitCode is empty if it has none.
func endedAs(t *testing.T, phase api.Phase, message, exitCode string) records.Record {
	r := failingOnce(t)
	n := node(r, "a")
	if n.Phase, n.Message, n.Outputs = phase, message, nil; exitCode != "" {
		n.Outputs = &api.Outputs{ExitCode: &exitCode}
	}
	return r
}

func TestWhatAClusterDidToAPodComesOutTheSame(t *testing.T) {
	for _, c := range []struct {
		phase             api.Phase
		message, exitCode string
	}{
		{api.Failed, "The node was low on resource: memory.", "137"},
		{api.Failed, "The node was low on resource: memory.", "2"},
		{api.Failed, "Pod was rejected: The node had condition: [DiskPressure].", ""},
		{api.Failed, "main: OOMKilled (exit code 137)", "137"},
		{api.Failed, "istio-init: Error (exit code 1)", ""},
		{api.Error, "pod deleted", "143"},
		{api.Error, "pod deleted", ""},
		// Older versions of Argo do not name the container.
		{api.Failed, "Error (exit code 2)", "2"},
		{api.Failed, "Error (exit code 2)", "0"},
	} {
		if v := judge(t, endedAs(t, c.phase, c.message, c.exitCode)); !v.same() {
			t.Errorf("%+v: %v", c, v)
		}
	}
}

func TestCacheHitsComeOutTheSame(t *testing.T) {
	// Whichever step gets the mutex second finds what the first has stored.
	const cached = `{metadata: {name: %s}, spec: {entrypoint: main, templates: [
		{name: main, steps: [[{name: a, template: t}, {name: b, template: t}]]},
		{name: t, memoize: {key: k, cache: {configMap: {name: cache}}}, synchronization: {mutexes: [{name: m}]},
		 outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}, container: {image: i, command: [c]}}]}}`
	c := clusterWith(t, &runner.Files{})
	for i, pods := range []int{1, 0} {
		r := ranOn(t, c, fmt.Appendf(nil, cached, fmt.Sprint("w", i)), nil)
		if v := judge(t, r); !v.same() || len(r.Pods) != pods {
			t.Errorf("with %d pods: %v", len(r.Pods), v)
		}
	}
}
