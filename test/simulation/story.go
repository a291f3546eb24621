package simulation

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// A story is all that has happened to one workflow.
type story struct {
	// wf is its latest version, which writer wrote.
	wf       *api.Workflow
	writer   string
	controls controls
	// halt is when a client last halted it.
	halt    time.Time
	removed bool
	retries int

	// lives are its pods, oldest first.
	lives []*life
	// attempts holds the present attempt of each node, by ID. Only a client's retry gives a node another.
	attempts map[string]*attempt
	// disturbed holds the IDs of the nodes that have had a pod taken from them.
	disturbed map[string]bool
	// flaked says that a step has failed that the workflow was not written to do without.
	flaked bool
	// stampedBy holds the replicas that have committed to it.
	stampedBy map[string]bool
	// forged says that its author has tampered with it. All that it is still owed is an end.
	forged bool
	// rewritten says that it was replaced by its manifest, or is either side of a restore.
	rewritten bool
	// manifest is its first version.
	manifest *apimodel.Custom
	// events holds the messages of the Events about it.
	events []string
}

// An attempt is a node's one right to run.
type attempt struct {
	// listed is the pod last committed for it, and ran the one that started.
	listed, ran *life
	// mayRepeat says that a pod of it vanished when nothing was there to keep it.
	mayRepeat bool
}

// controls are the fields of a spec with which clients steer a workflow.
type controls struct {
	Shutdown              string    `json:"shutdown"`
	ActiveDeadlineSeconds *int      `json:"activeDeadlineSeconds"`
	Suspend               bool      `json:"suspend"`
	TTLStrategy           *struct{} `json:"ttlStrategy"`
}

func (c controls) halted() bool { return c.Shutdown != "" || c.ActiveDeadlineSeconds != nil }

// halts reports whether the workflow's controls forbid a pod to run. Only a terminate forbids an exit handler.
func (s *story) halts(l *life) bool {
	return s.controls.Shutdown == "Terminate" || s.controls.halted() && !strings.Contains(l.nodeName, ".onExit")
}

func (s *story) key() apimodel.Key { return apimodel.KeyOf(apimodel.Workflows, s.wf) }

// storyAt returns that of the workflow that now has a key, or nil.
func (w *world) storyAt(key apimodel.Key) *story {
	if o := w.api.Get(key); o != nil {
		return w.stories[o.GetUID()]
	}
	return nil
}

func (s *story) over() bool {
	// A forged status may be unreadable.
	return s.removed || s.wf.DeletionTimestamp != nil || s.wf.Status.Phase.Finished() || s.forged && s.wf.Labels[api.LabelCompleted] == "true"
}

func (s *story) attemptOf(nodeID string) *attempt {
	if s.attempts[nodeID] == nil {
		s.attempts[nodeID] = &attempt{}
	}
	return s.attempts[nodeID]
}

func (w *world) workflowChanged(c apimodel.Change) {
	object := cmp.Or(c.After, c.Before).(*apimodel.Custom)
	if c.Before == nil {
		w.stories[object.UID] = &story{wf: &api.Workflow{}, manifest: object, attempts: map[string]*attempt{}, disturbed: map[string]bool{}, stampedBy: map[string]bool{}}
		w.Counts[workflowsRun]++
		if c.User == editor {
			w.stories[object.UID].succeed(w.restoring)
		}
	}
	s := w.stories[object.UID]
	if s.removed = c.After == nil; s.removed {
		if w.replica(c.User) != nil {
			w.checkCollected(s)
		}
		return
	}
	before, wasHalted := s.wf, s.controls
	if err := s.read(object); !s.forged {
		w.must(nil, err)
	}
	// One shard of a replica is not told that another has passed a workflow on to it.
	if s.writer = c.User; stampOf(before) == stampOf(s.wf) && before.Labels[api.LabelShard] != s.wf.Labels[api.LabelShard] {
		s.writer = ""
	}
	w.Trace.note(ordinary, "  %s writes workflow %s", c.User, workflowChange{before, s.wf})

	if s.forged {
		return
	}
	if w.replica(c.User) != nil && c.Before != nil {
		w.checkCommit(s, before)
		s.stampedBy[c.User] = s.stampedBy[c.User] || stampOf(s.wf) != stampOf(before)
		w.considerEdit(s)
	} else if before.Status.Phase.Finished() && !s.wf.Status.Phase.Finished() {
		s.retries++
		// A retry may run again whatever a replacement had left without a node.
		for id, a := range s.attempts {
			a.mayRepeat = a.mayRepeat || s.rewritten && before.Status.Nodes[id] == nil
		}
	}
	for id, n := range before.Status.Nodes {
		if after := s.wf.Status.Nodes[id]; c.User != editor && n.Phase.Finished() && (after == nil || !after.Phase.Finished()) {
			delete(s.attempts, id)
		}
	}
	w.noteListed(s)
	delete(w.webhook.streaks, s) // What is to be written may have changed.
	if c.User == releaser {
		s.handBack()
	}
	if s.isScheduled() {
		w.checkScheduled(s)
	}
	if s.controls.Shutdown != wasHalted.Shutdown || s.controls.halted() && !wasHalted.halted() {
		w.expectHalt(s)
	}
	w.prompt(s)
}

// handBack allows for Argo's rule, which holds from now on, that a pending node whose pod was taken from it gets another.
func (s *story) handBack() {
	for id, a := range s.attempts {
		a.mayRepeat = a.mayRepeat || s.disturbed[id] && a.listed != nil && a.listed.removed
	}
}

// read takes in a new version.
func (s *story) read(object *apimodel.Custom) error {
	before := s.wf
	s.wf = &api.Workflow{ObjectMeta: object.ObjectMeta, Spec: object.Fields["spec"]}
	if !bytes.Equal(before.Spec, s.wf.Spec) {
		s.controls = controls{}
		if err := apimodel.JSON.Unmarshal(s.wf.Spec, &s.controls); err != nil {
			return err
		}
	}
	if status := object.Fields["status"]; status != nil {
		return apimodel.JSON.Unmarshal(status, &s.wf.Status)
	}
	return nil
}

// noteListed gives each pod that is listed for the first time to its node's present attempt.
func (w *world) noteListed(s *story) {
	for uid := range strings.SplitSeq(s.wf.Annotations[api.AnnotationStarting], ",") {
		if l := w.lives[types.UID(uid)]; l != nil && l.story == s && l.attempt == nil {
			l.list()
			w.checkListed(l)
		}
	}
}

// A stamp names a term of ownership.
type stamp struct {
	lease string
	epoch int
}

// stampOf returns the zero stamp if the workflow has none of its own.
func stampOf(wf *api.Workflow) stamp {
	parts := strings.Split(wf.Annotations[api.AnnotationFence], "/")
	if len(parts) != 3 || parts[2] != string(wf.UID) {
		return stamp{}
	}
	epoch, _ := strconv.Atoi(parts[1])
	return stamp{parts[0], epoch}
}
