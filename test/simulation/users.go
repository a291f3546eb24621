package simulation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/test/internal/client"
)

var (
	whileRunning = []client.Action{
		{Verb: client.Stop}, {Verb: client.Stop}, {Verb: client.Terminate}, {Verb: client.Terminate}, {Verb: client.KFPTerminate},
		{Verb: client.Suspend}, {Verb: client.Resume}, {Verb: client.Resubmit}, {Verb: client.Delete}, {Verb: client.Delete, Force: true},
	}
	onceFailed = []client.Action{
		{Verb: client.Retry}, {Verb: client.Retry}, {Verb: client.Retry}, {Verb: client.Retry, Parameter: "in=6"},
		{Verb: client.Retry, Selector: "templateName=pod1"}, {Verb: client.KFPRetry}, {Verb: client.KFPRecreate},
		{Verb: client.Resubmit, Memoized: true},
	}
	onceSucceeded = []client.Action{
		{Verb: client.Retry, Selector: "templateName=pod1"}, {Verb: client.Retry, Selector: "templateName=pod2"}, {Verb: client.Delete},
	}
)

// A user submits a workflow and acts on it, and on its copies, one action at a time.
type user struct {
	name, namespace string
	client          *client.Replay
	process         *process
	// actionsLeft is how many more actions the user may take. Resuming a workflow that waits for a person does not count.
	actionsLeft int
	// following holds the names of the user's workflows. busy says that an action is planned or under way.
	following []string
	busy      bool
}

func (w *world) newUser(namespace string) *user {
	u := &user{name: "user" + strconv.Itoa(len(w.users)), namespace: namespace, actionsLeft: w.plan.Actions}
	w.users[u.name] = u
	return u
}

// prompt lets a workflow's user react to a new version of it.
func (w *world) prompt(wh *workflowHistory) {
	if u := w.users[wh.wf.Labels[labelUser]]; u != nil {
		if !slices.Contains(u.following, wh.wf.Name) {
			u.following = append(u.following, wh.wf.Name)
		}
		w.consider(u)
	}
}

// consider plans a user's next action, if one is called for.
func (w *world) consider(u *user) {
	for _, name := range u.following {
		o := w.api.Get(apimodel.Key{Resource: apimodel.Workflows, Namespace: u.namespace, Name: name})
		if o == nil || u.busy {
			continue
		}
		action, acts := w.choose(u, w.workflows[o.GetUID()])
		if acts {
			u.busy = true
			w.after(w.between(w.plan.Latency/10, w.plan.StepTime+10*w.plan.Latency), func() { w.act(u, name, action) })
		}
	}
}

func (w *world) choose(u *user, wh *workflowHistory) (action client.Action, acts bool) {
	var choices []client.Action
	switch phase := wh.wf.Status.Phase; {
	case !phase.Finished() && wh.waitsForPerson() && (u.actionsLeft == 0 || w.chance(70)):
		return client.Action{Verb: client.Resume}, true
	case u.actionsLeft == 0:
		return action, false
	case phase == api.Succeeded:
		choices = onceSucceeded
	case phase.Finished():
		choices = onceFailed
	case wh.waitsForPerson() || w.chance(15):
		choices = whileRunning
	default:
		return action, false
	}
	u.actionsLeft--
	return pick(w.random, choices...), true
}

func (wh *workflowHistory) waitsForPerson() bool {
	for _, n := range wh.wf.Status.Nodes {
		if n.Type == api.TypeSuspend && n.Phase == api.Running {
			return true
		}
	}
	return wh.controls.Suspend
}

// act makes the writes that the argo CLI or Kubeflow Pipelines would make for the action.
func (w *world) act(u *user, name string, action client.Action) {
	if u.client == nil {
		u.process = w.newProcess(u.name)
		config := w.api.Config(u.name, u.process.api)
		u.client = &client.Replay{
			Workflows: dynamic.NewForConfigOrDie(config).Resource(client.Resource(apimodel.Workflows)).Namespace(u.namespace),
			Pods:      typedcore.NewForConfigOrDie(config).Pods(u.namespace),
		}
	}
	w.Trace.note(notable, "%s does %+v to %s", u.name, action, name)
	w.spawn(u.process, func(ctx context.Context) error {
		_, err := u.client.Do(ctx, name, action)
		return err
	}, func(err error) { w.acted(u, action, err) })
}

// terminateWorkflow is `argo terminate`, with no wait for the network.
func (w *world) terminateWorkflow(user string, wh *workflowHistory) {
	if !wh.over() {
		w.patch(user, wh.key(), `{"spec":{"shutdown":"Terminate"}}`)
		w.noteActivity(time.Now())
	}
}

func (w *world) acted(u *user, action client.Action, err error) {
	switch {
	case err == nil:
		w.Counts[string(action.Verb)]++
		w.noteActivity(time.Now())
	case errors.Is(err, client.ErrRefused), apierrors.IsNotFound(err):
	case strings.Contains(string(action.Verb), "retry") || action.Verb == client.KFPRecreate:
		w.fail(retryResumes, "%s failed: %v", action.Verb, err)
	default:
		w.fail(soundModel, "%s failed: %v", action.Verb, err)
	}
	u.busy = false
	w.consider(u)
}
