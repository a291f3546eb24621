package e2e

import (
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

func TestLastLinesOutlivePodGCHoweverAStepFails(t *testing.T) {
	ns := sideBySide(t)
	shell := func(script string) string { return `image: busybox, command: [sh, -c, "` + script + `"]` }
	fails, hangs, idles := shell("echo last words; exit 3"), shell("echo last words; exec sleep 600"), shell("echo other words; sleep 3")
	const output = "outputs: {parameters: [{name: p, valueFrom: {path: /tmp/p, default: none}}]}"
	cases := map[string]struct{ spec, template string }{
		"outputs":           {"", "container: {" + fails + "}, " + output},
		"init":              {"", "container: {" + idles + "}, initContainers: [{name: fetch, " + fails + "}]"},
		"sidecar":           {"", "container: {" + idles + "}, sidecars: [{name: db, " + fails + "}]"},
		"set":               {"", "containerSet: {containers: [{name: z, " + fails + "}, {name: a, dependencies: [z], " + idles + "}]}"},
		"deadline":          {"", "container: {" + hangs + "}, activeDeadlineSeconds: 6"},
		"deadline-of-init":  {"", "container: {" + idles + "}, initContainers: [{name: fetch, " + hangs + "}], timeout: 6s"},
		"overall":           {", activeDeadlineSeconds: 6", "container: {" + hangs + "}"},
		"overall-set":       {", activeDeadlineSeconds: 6", "containerSet: {containers: [{name: z, " + hangs + "}]}"},
		"overall-outputs":   {", activeDeadlineSeconds: 6", "container: {" + hangs + "}, " + output},
		"overall-with-side": {", activeDeadlineSeconds: 6", "container: {" + hangs + "}, sidecars: [{name: db, " + shell("exec sleep 600") + "}]"},
	}
	for name, c := range cases {
		ns.Submit(name, collectsPods+c.spec, "{name: main, "+c.template+"}")
	}
	for name := range cases {
		wf := ns.AwaitEnd(name)
		awaitNoPods(ns, name)
		if !slices.Contains(timeline.LastLines(wf.Workflow, name), "last words") {
			t.Errorf("%s is %s (%s), with the lines %s", name, wf.Status.Phase, wf.Status.Message, wf.Annotations[api.AnnotationLastLines])
		}
	}
}
