package runner

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/times"
	"oarlock.dev/oarlock/internal/argoversion"
)

// Options describe a Cluster.
type Options struct {
	Config  *config.Config
	Objects Objects
	Start   time.Time
	// Behave is asked what each pod does, when it is created. An error ends the run.
	Behave func(*Step) (Behaviour, error)
	// Memos are what the memoization caches hold at the start.
	Memos map[MemoKey]*engine.Memo
	// Permits, unless it is 0, is the limit of every lock.
	Permits int
}

// NewConfig returns the settings of a replica that has the given data in Argo's ConfigMap, which may be nil. Plugins are
// on, and there is an artifact repository even if the data names none.
func NewConfig(data map[string]string, rules argoversion.Rules, argoNamespace string) (*config.Config, error) {
	s := config.Settings{Argo: rules, HelperImage: "oarlock", ArgoNamespace: argoNamespace, Plugins: true, WorkflowPlugins: true}
	if err := json.Unmarshal([]byte(`{"s3": {"endpoint": "store.invalid", "bucket": "artifacts"}}`), &s.FallbackRepository); err != nil {
		return nil, err
	}
	cfg, _, err := config.Parse(data, s)
	return cfg, err
}

// A Cluster runs workflows. It is not safe for concurrent use.
type Cluster struct {
	Options
	Now time.Time
	// Workflows and Steps are in the order of their creation.
	Workflows []*Workflow
	Steps     []*Step

	// open are the unfinished workflows.
	open  []*Workflow
	memos map[MemoKey]*engine.Memo
	// work counts the open nodes that the engine has visited, roughly.
	work int
}

// New returns a Cluster with no workflow.
func New(o Options) *Cluster {
	c := &Cluster{Options: o, Now: o.Start, memos: map[MemoKey]*engine.Memo{}}
	maps.Copy(c.memos, o.Memos)
	return c
}

// Submit takes ownership of a workflow, which must have a name, a namespace and a UID.
func (c *Cluster) Submit(wf *api.Workflow) *Workflow {
	if wf.CreationTimestamp.IsZero() {
		wf.CreationTimestamp = stored(c.Now)
	}
	w := &Workflow{Workflow: wf, run: engine.Load(wf, c.Config), pods: map[string]*virtualPod{}, due: true}
	c.Workflows, c.open = append(c.Workflows, w), append(c.open, w)
	return w
}

// Next returns when something next happens by itself. It is zero if nothing ever will.
func (c *Cluster) Next() (next time.Time) {
	for _, w := range c.open {
		next = times.Earliest(next, w.next())
	}
	return next
}

// Advance sets the clock, which never goes back. The engine sees nothing of what has happened meanwhile until Settle.
func (c *Cluster) Advance(to time.Time) {
	if to.After(c.Now) {
		c.Now = to
	}
	for _, w := range c.open {
		w.catchUp(c.Now)
	}
}

// Settle lets the engine decide until nothing more happens at the present time. After an error the Cluster is of no more use.
func (c *Cluster) Settle() (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the engine has a bug, which would end the workflow in Error: %v", value)
		}
	}()
	for {
		i := slices.IndexFunc(c.open, func(w *Workflow) bool { return w.due })
		if i < 0 {
			return nil
		}
		w := c.open[i]
		changed, err := c.reconcile(w)
		if err != nil {
			return err
		}
		w.stopPods(c.Now)
		if w.Finished() {
			c.open = slices.Delete(c.open, i, i+1)
		}
		// Any change may free a permit for a node of its own, but others gain only by what it gives up.
		gaveUp := w.notePermits()
		for _, other := range c.open {
			other.due = other.due || (gaveUp || changed && other == w) && len(other.decision.LockRequests) > 0
		}
		w.catchUp(c.Now)
	}
}

// reconcile has the engine decide in rounds, until it asks for nothing more.
func (c *Cluster) reconcile(w *Workflow) (changed bool, _ error) {
	w.due = false
	f := &facts{pods: w.pods, answers: map[engine.Need]engine.Answer{}}
	for {
		d := w.run.Decide(c.Now, f)
		w.decision, changed = d, changed || d.Changed
		if d.Changed {
			w.Generation++
		}
		if err := c.checkLimits(w); err != nil || len(d.Start)+len(d.Needs) == 0 {
			return changed, err
		}
		for _, start := range d.Start {
			if err := c.start(w, start); err != nil {
				return changed, err
			}
		}
		c.provide(w, d.Needs, f.answers)
	}
}

func (c *Cluster) start(w *Workflow, start engine.Start) error {
	step := &Step{
		Workflow: w, Node: w.Status.Nodes[start.NodeID], Pod: start.Pod, ConfigMap: start.ConfigMap,
		Roles: pod.RolesOf(start.Pod), CreatedAt: c.Now,
	}
	c.Steps = append(c.Steps, step)
	b, err := c.Behave(step)
	if err == nil {
		w.pods[start.NodeID] = newVirtualPod(step, b, len(c.Steps))
	}
	return err
}

// maxWork bounds a run that Behave does not end: one whose steps need no pod, or that waits in ever more short spells.
const maxWork = 200_000_000

// decisionCost makes a decision with few open nodes count for its fixed work, and contenderCost each workflow among which
// permits are shared out.
const decisionCost, contenderCost = 1000, 400

func (c *Cluster) checkLimits(w *Workflow) error {
	if c.work += decisionCost + len(w.decision.Waits); c.work > maxWork {
		if len(c.open) > 1 {
			return fmt.Errorf("the test is too large: after %s, %d workflows are still unfinished", c.Now.Sub(c.Start), len(c.open))
		}
		return fmt.Errorf("workflow %s does not seem to end: it has %d nodes after %s, and goes on", w.Name, len(w.Status.Nodes), c.Now.Sub(c.Start))
	}
	return nil
}
