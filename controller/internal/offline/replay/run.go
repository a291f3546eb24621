package replay

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/internal/clientedit"
)

// A run is one replay of a record.
type run struct {
	*subject
	order order
	// variation, unless it is 0, changes all that a record does not fix: the seed, the clock, addresses, ConfigMaps,
	// and which errors count as transient.
	variation int

	objects  *objects
	cluster  *runner.Cluster
	workflow *runner.Workflow
	// behaviours has what each of the cluster's steps did.
	behaviours []runner.Behaviour
	// unrecorded counts the pods for which the record has no result.
	unrecorded int
	// edits are what clients did to it.
	edits []edit
	// compiled is nil until written is first called.
	compiled *written
}

// An edit is a client's. Its node is a suspend node, or nil for a shutdown.
type edit struct {
	node *api.Node
	at   time.Time
	// supplied has the outputs that it gave the node.
	supplied map[string]testspec.Text
}

// maxUnrecorded ends a run that has left its record behind, as one does that retries where the record did not.
const maxUnrecorded = 500

var errDiverged = errors.New("the replay went on far beyond the record")

// replaySettings returns a controller's settings less those that the record already shows the effect of, or that concern other workflows.
func replaySettings(given *config.Config, record *api.Workflow) *config.Config {
	cfg := *given
	cfg.WorkflowDefaults, cfg.TemplateReferencing, cfg.InitialDelay, cfg.Limits = nil, "", 0, config.Limits{}
	cfg.FailedPodRestart, cfg.InstanceID = config.FailedPodRestart{}, record.Labels[api.LabelInstanceID]
	if cfg.PodNames = record.Annotations[api.AnnotationPodNameFormat]; cfg.PodNames == "" {
		cfg.PodNames = given.PodNames
	}
	return &cfg
}

// shift is how much later than recorded a variation starts. Its results come later still, so that durations change too.
func (r *run) shift() (start, results time.Duration) {
	start = time.Duration(r.variation) * (400*24*time.Hour + time.Hour + time.Minute + time.Second)
	return start, start + time.Duration(r.variation)*time.Second
}

// play runs the workflow until nothing more happens.
func (r *run) play() error {
	wf, record := r.submitted(), r.record
	r.objects = &objects{original: r.original, present: r.present}
	cfg := *r.cfg
	if r.variation > 0 {
		r.objects.salt, cfg.TransientErrorPattern = "0", "."
		if r.usesRandomValues() {
			wf.UID += types.UID("-" + strconv.Itoa(r.variation))
		}
	}
	// A generation past the first shows that this status is not the submitter's.
	wf.Generation, wf.Status.ArtifactRepositoryRef = 2, record.Status.ArtifactRepositoryRef
	shift, _ := r.shift()
	start := cmp.Or(record.Status.StartedAt.Time, record.CreationTimestamp.Time, record.Status.FinishedAt.Time, time.Unix(1, 0)).Add(shift)
	r.cluster = runner.New(runner.Options{
		Config: &cfg, Objects: r.objects, Start: start, Behave: r.behave, Memos: r.memos, Permits: r.order.permits(),
	})
	r.workflow = r.cluster.Submit(wf)
	for c := r.cluster; ; {
		if err := c.Settle(); err != nil || r.workflow.Finished() {
			return err
		}
		due, found := r.nextEdit()
		switch next := c.Next(); {
		case found && (next.IsZero() || !next.Before(due.at)):
			// The engine is to see the edit together with the results of that moment.
			c.Advance(due.at)
			if err := r.apply(due); err != nil {
				return err
			}
		case next.IsZero():
			return nil
		default:
			c.Advance(next)
		}
	}
}

// dueAt returns when a recorded node's result is to reach the engine.
func (r *run) dueAt(n *api.Node) time.Time {
	_, shift := r.shift()
	at := r.order.timeOf(n, r.windows[n.ID]).Add(shift)
	if endedByController(n) {
		// The engine is given the time to end the node itself. Its timers may be a second late.
		at = r.windows[n.ID].latest.Add(shift + 2*time.Second)
	}
	return at
}

func endedByController(n *api.Node) bool {
	return n.Phase == api.Failed && (statustext.SaysShutDown(n.Message) || statustext.SaysOutOfTime(n.Message))
}

func (r *run) behave(step *runner.Step) (b runner.Behaviour, _ error) {
	if n := r.nodes[step.Node.Name]; hadPod(n) {
		b = r.behaviourOf(n, step)
		b.Duration = max(r.dueAt(n).Sub(step.CreatedAt), tick)
		switch {
		case !step.Daemon:
		case wasStopped(n):
			b = runner.Behaviour{Recorded: true, Duration: runner.Forever, Host: b.Host, IP: b.IP, Artifacts: b.Artifacts}
		case n.PodIP == "":
			// It was never ready, so nothing may start on its account.
			b.Pending, b.Duration = b.Duration, 0
		}
	} else if r.unrecorded++; r.unrecorded > maxUnrecorded {
		return b, errDiverged
	} else {
		if b = succeeding(step); n != nil && !n.Phase.Finished() && !step.Daemon {
			// It still ran when its workflow ended.
			_, shift := r.shift()
			b.Duration = max(r.record.Status.FinishedAt.Add(shift).Sub(step.CreatedAt), 0) + time.Second
		}
	}
	if b.IP == "" && r.variation > 0 {
		b.IP = "192.0.2.1"
	}
	r.behaviours = append(r.behaviours, b)
	return b, nil
}

// succeeding is the behaviour of a step that the record does not have.
func succeeding(step *runner.Step) runner.Behaviour {
	b := runner.Behaviour{Duration: time.Second, Result: new(catalog.Placeholder), Outputs: map[string]string{}}
	if step.Daemon {
		b.Duration = runner.Forever
	}
	for _, p := range step.Outputs {
		b.Outputs[p.Name] = catalog.Placeholder
	}
	for _, a := range step.Artifacts {
		b.Artifacts = append(b.Artifacts, a.Name)
	}
	return b
}

// nextEdit returns the first thing that a client is still to do: end a suspend node that waits, or shut the workflow down.
func (r *run) nextEdit() (edit, bool) {
	var all []edit
	if r.shutdown != "" && !slices.ContainsFunc(r.edits, func(e edit) bool { return e.node == nil }) {
		_, shift := r.shift()
		all = append(all, edit{at: r.shutDownAt.Add(shift)})
	}
	for _, wait := range r.workflow.Waits() {
		if n := r.workflow.Status.Nodes[wait.NodeID]; n != nil && n.Type == api.TypeSuspend && n.Phase == api.Running {
			if recorded := r.nodes[n.Name]; recorded != nil && recorded.Type == n.Type && recorded.Phase.Completed() && !endedByController(recorded) {
				all = append(all, edit{node: recorded, at: r.dueAt(recorded)})
			}
		}
	}
	if all == nil {
		return edit{}, false
	}
	return slices.MinFunc(all, func(a, b edit) int { return a.at.Compare(b.at) }), true
}

func (r *run) apply(e edit) error {
	e.at, e.supplied = r.cluster.Now, map[string]testspec.Text{}
	r.edits = append(r.edits, e)
	return r.cluster.Edit(r.workflow, func(wf *api.Workflow) error {
		if e.node == nil {
			return clientedit.ShutDown(wf, string(r.shutdown))
		}
		selector, now := "id="+byName(wf)[e.node.Name].ID, metav1.NewTime(e.at.Truncate(time.Second))
		for _, p := range outputsOf(e.node).Parameters {
			// SetOutput refuses an output that is not for a person to supply.
			if p.Value != nil && clientedit.SetOutput(wf, selector, p.Name, string(*p.Value)) == nil {
				e.supplied[p.Name] = testspec.Text(*p.Value)
			}
		}
		if e.node.Phase == api.Succeeded {
			return clientedit.Resume(wf, selector, now)
		}
		return clientedit.StopNodes(wf, selector, e.node.Message, now)
	})
}
