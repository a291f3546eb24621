package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/simulation/internal/kube"
)

const (
	// maxWorkflows bounds those that are unfinished at once, copies included.
	maxWorkflows = 8
	// labelUser says whose a workflow is. Copies keep it.
	labelUser = "user"
)

// planWork decides which workflows are submitted, and when.
func (w *world) planWork() {
	switch {
	case w.plan.Cron:
		w.planCron()
	case w.plan.Contest.Limit > 0:
		w.planContest()
	default:
		w.planRandomWorkflows()
	}
}

func (w *world) planRandomWorkflows() {
	for i := range w.plan.Users {
		u, spec := w.newUser(), w.randomSpec()
		if w.chance(2) {
			spec, u.whims = pick(w.dice, stepsWithDaemon, tasksWithDaemon), max(1, u.whims)
		}
		w.submit(u, "w"+strconv.Itoa(i), withFields(spec, w.podGC()+w.ttl()))
	}
}

func (w *world) submit(u *user, name string, spec string) {
	w.after(w.between(time.Millisecond, time.Second), func() {
		w.Trace.note(routine, "%s submits %s", u.name, spec)
		w.create(u.name, kube.Workflows, fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%q:%q}},"spec":%s}`, namespace, name, labelUser, u.name, spec))
	})
}

func (w *world) randomSpec() string {
	options := generate.Options{MaxPods: w.plan.Steps, Daemons: w.chance(25), Suspends: w.chance(20)}
	wf, err := kube.ParseCustom(generate.Workflow(w.Uint64(), options))
	w.must(nil, err)
	return string(wf.Fields["spec"])
}

func (w *world) podGC() string {
	if w.chance(40) {
		return ""
	}
	return fmt.Sprintf(`"podGC":{"strategy":%q,"deleteDelayDuration":%q},`,
		pick(w.dice, "OnPodCompletion", "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion"), pick(w.dice, "0s", "0s", "0s", "1s"))
}

func (w *world) ttl() string {
	if !w.plan.Expires {
		return ""
	}
	return fmt.Sprintf(`"ttlStrategy":{"secondsAfterCompletion":%d},`, w.IntN(2))
}

// withFields adds fields, each with its comma, to a spec.
func withFields(spec, fields string) string { return "{" + fields + spec[1:] }

func compact(text string) string {
	var out bytes.Buffer
	if err := json.Compact(&out, []byte(text)); err != nil {
		panic(err) // The text is a constant.
	}
	return out.String()
}

const oneStep = `{"entrypoint":"pod1","templates":[{"name":"pod1","container":{"image":"i","command":["c"]}}]}`

// The second step that uses the daemon fails, so that there is something to retry.
const daemonTemplates = `
	{"name": "daemon", "daemon": true, "container": {"image": "i", "command": ["c"], "env": [{"name": "DAEMON", "value": "yes"}]}},
	{"name": "pod1", "inputs": {"parameters": [{"name": "peer"}, {"name": "code"}]}, "container": {"image": "i", "command": ["c"],
		"env": [{"name": "PEER", "value": "{{inputs.parameters.peer}}"}, {"name": "CODE", "value": "{{inputs.parameters.code}}"}]}}`

var (
	stepsWithDaemon = compact(`{"entrypoint": "main", "templates": [` + daemonTemplates + `, {"name": "main", "steps": [
		[{"name": "db", "template": "daemon"}],
		[{"name": "a", "template": "pod1", "arguments": {"parameters": [{"name": "peer", "value": "{{steps.db.ip}}"}, {"name": "code", "value": "0"}]}}],
		[{"name": "b", "template": "pod1", "arguments": {"parameters": [{"name": "peer", "value": "{{steps.db.ip}}"}, {"name": "code", "value": "1"}]}}]]}]}`)
	tasksWithDaemon = compact(`{"entrypoint": "main", "templates": [` + daemonTemplates + `, {"name": "main", "dag": {"tasks": [
		{"name": "db", "template": "daemon"},
		{"name": "a", "template": "pod1", "depends": "db", "arguments": {"parameters": [{"name": "peer", "value": "{{tasks.db.ip}}"}, {"name": "code", "value": "0"}]}},
		{"name": "b", "template": "pod1", "depends": "a", "arguments": {"parameters": [{"name": "peer", "value": "{{tasks.db.ip}}"}, {"name": "code", "value": "1"}]}}]}}]}`)
)
