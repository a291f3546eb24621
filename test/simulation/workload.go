package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/test/generate"
)

const (
	// maxWorkflows is the most workflows that are unfinished at once, copies included.
	maxWorkflows = 8
	// labelUser says whose a workflow is. Copies keep it.
	labelUser = "user"
)

// planWork decides which workflows are submitted, and when.
func (w *world) planWork() {
	w.planWebhook()
	w.planNeighbour()
	if w.plan.FromArgo {
		w.startArgo()
	}
	switch {
	case w.plan.Cron:
		w.planCron()
	case w.plan.SharedLimit.Limit > 0:
		w.planSharedLimit()
	case w.plan.Edit == parameterEdited:
		w.planParameter()
	case w.plan.FromArgo:
		w.submitSmall(w.newUser(namespace), "w0", "", "")
	default:
		w.planRandomWorkflows()
	}
}

func (w *world) planRandomWorkflows() {
	for i := range w.plan.Users {
		u, spec := w.newUser(namespace), w.randomSpec()
		if w.chance(5) {
			spec, u.actionsLeft = pick(w.random, stepsWithDaemon, tasksWithDaemon), max(1, u.actionsLeft)
		}
		w.submit(u, "w"+strconv.Itoa(i), withFields(spec, w.podGC()+w.ttl()), nil)
	}
}

// submitSmall submits a workflow of one to three steps. onWorkflow and onStep are more JSON fields, each ending in a comma.
func (w *world) submitSmall(u *user, name, onWorkflow, onStep string) {
	main := pick(w.random, "pod1", "pod1", "pod1", "both", "inTurn")
	if onStep != "" && w.chance(25) {
		main = "loop"
	}
	var then func(*workflowHistory)
	if w.plan.FromArgo {
		main, then = "inTurn", w.argoBegins
		onStep += `"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]},`
	}
	w.submit(u, name, fmt.Sprintf(`{%s"entrypoint":%q,"priority":%d,"templates":[`+
		`{%s"name":"pod1","container":{"image":"i","command":["c"],"env":[{"name":"WRITE","value":%q}]}},`+
		`{"name":"both","steps":[[{"name":"a","template":"pod1"},{"name":"b","template":"pod1"}]]},`+
		`{"name":"loop","steps":[[{"name":"a","template":"pod1","withSequence":{"count":"3"}}]]},`+
		`{"name":"inTurn","steps":[[{"name":"a","template":"pod1"}],[{"name":"b","template":"pod1"}]]}]}`,
		w.podGC()+onWorkflow, main, w.IntN(2), onStep, smallOutput), then)
}

// smallOutput is what each step of a small workflow writes.
const smallOutput = "7"

// submit creates a workflow after a delay. If then is set, it is called before any replica can see the workflow.
func (w *world) submit(u *user, name, spec string, then func(*workflowHistory)) {
	delay := w.between(time.Millisecond, time.Second)
	if u.namespace == namespace {
		delay += w.neighbour.headStart
	}
	w.after(delay, func() {
		w.Trace.note(routine, "%s submits %s", u.name, spec)
		w.create(u.name, apimodel.Workflows, fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%q:%q}},"spec":%s}`,
			u.namespace, name, labelUser, u.name, spec))
		if then != nil {
			then(w.historyAt(apimodel.Key{Resource: apimodel.Workflows, Namespace: u.namespace, Name: name}))
		}
	})
}

func (w *world) randomSpec() string {
	options := generate.Options{MaxPods: w.plan.Steps, Daemons: w.chance(25), Suspends: w.chance(20)}
	wf, err := apimodel.ParseCustom(generate.Workflow(w.Uint64(), options))
	w.must(nil, err)
	return string(wf.Fields["spec"])
}

func (w *world) podGC() string {
	if w.plan.Webhook.Write != podDeletion && w.chance(40) {
		return ""
	}
	return fmt.Sprintf(`"podGC":{"strategy":%q,"deleteDelayDuration":%q},`,
		pick(w.random, "OnPodCompletion", "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion"), pick(w.random, "0s", "0s", "0s", "1s"))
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
