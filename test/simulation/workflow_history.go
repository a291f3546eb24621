package simulation

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// A workflowHistory is everything that has happened to one workflow.
type workflowHistory struct {
	// wf is the latest version, and writer is the user who wrote it.
	wf       *api.Workflow
	writer   string
	controls controls
	// shutdownAt is when a client last shut it down.
	shutdownAt time.Time
	removed    bool
	retries    int

	// pods are its pods, oldest first.
	pods []*podHistory
	// attempts holds the current attempt of each node, by ID. Only a client's retry gives a node a new attempt.
	attempts map[string]*attempt
	// disturbed holds the IDs of the nodes whose pod was deleted, evicted or edited by someone other than a replica.
	disturbed map[string]bool
	// flaked says that the simulation has made a step fail, which the workflow was not written to tolerate.
	flaked bool
	// stampedBy holds the replicas that have committed to it.
	stampedBy map[string]bool
	// forged says that its author has tampered with it. The only promise that still holds is that it ends.
	forged bool
	// rewritten says that it was replaced by its manifest, or that it is the original or the copy in a restore.
	rewritten bool
	// manifest is its first version.
	manifest *apimodel.Custom
	// events holds the messages of the Events about it.
	events []string
}

// An attempt is a node's permission to run one pod.
type attempt struct {
	// listed is the pod that a commit last listed for it, and ran is the pod that started.
	listed, ran *podHistory
	// mayRepeat says that its pod vanished while no finalizer protected it, so a second pod may run.
	mayRepeat bool
}

// controls are the fields of a spec with which clients steer a workflow.
type controls struct {
	Shutdown              string    `json:"shutdown"`
	ActiveDeadlineSeconds *int      `json:"activeDeadlineSeconds"`
	Suspend               bool      `json:"suspend"`
	TTLStrategy           *struct{} `json:"ttlStrategy"`
}

func (c controls) isShutDown() bool { return c.Shutdown != "" || c.ActiveDeadlineSeconds != nil }

// mustStop reports whether the workflow's shutdown applies to a pod. Only a terminate applies to an exit handler.
func (wh *workflowHistory) mustStop(ph *podHistory) bool {
	return wh.controls.Shutdown == "Terminate" || wh.controls.isShutDown() && !strings.Contains(ph.nodeName, ".onExit")
}

func (wh *workflowHistory) key() apimodel.Key { return apimodel.KeyOf(apimodel.Workflows, wh.wf) }

// historyAt returns the history of the workflow that has this key now, or nil.
func (w *world) historyAt(key apimodel.Key) *workflowHistory {
	if o := w.api.Get(key); o != nil {
		return w.workflows[o.GetUID()]
	}
	return nil
}

func (wh *workflowHistory) over() bool {
	// A forged status may be unreadable.
	return wh.removed || wh.wf.DeletionTimestamp != nil || wh.wf.Status.Phase.Finished() ||
		wh.forged && wh.wf.Labels[api.LabelCompleted] == "true"
}

func (wh *workflowHistory) attemptOf(nodeID string) *attempt {
	if wh.attempts[nodeID] == nil {
		wh.attempts[nodeID] = &attempt{}
	}
	return wh.attempts[nodeID]
}

func (w *world) workflowChanged(c apimodel.Change) {
	object := cmp.Or(c.After, c.Before).(*apimodel.Custom)
	if c.Before == nil {
		w.workflows[object.UID] = &workflowHistory{
			wf: &api.Workflow{}, manifest: object,
			attempts: map[string]*attempt{}, disturbed: map[string]bool{}, stampedBy: map[string]bool{},
		}
		w.Counts[workflowsRun]++
		if c.User == editor {
			w.workflows[object.UID].inherit(w.restoring)
		}
	}
	wh := w.workflows[object.UID]
	wh.removed = c.After == nil
	if wh.removed {
		if w.replica(c.User) != nil {
			w.checkCollected(wh)
		}
		return
	}
	before, oldControls := wh.wf, wh.controls
	if err := wh.read(object); !wh.forged {
		w.must(nil, err)
	}
	wh.writer = c.User
	// When one shard passes a workflow to another shard of the same replica, the second does not know of the first's write.
	if stampOf(before) == stampOf(wh.wf) && before.Labels[api.LabelShard] != wh.wf.Labels[api.LabelShard] {
		wh.writer = ""
	}
	w.Trace.note(ordinary, "  %s writes workflow %s", c.User, workflowChange{before, wh.wf})

	if wh.forged {
		return
	}
	if w.replica(c.User) != nil && c.Before != nil {
		w.checkCommit(wh, before)
		w.countPassedPermits(wh, before)
		wh.stampedBy[c.User] = wh.stampedBy[c.User] || stampOf(wh.wf) != stampOf(before)
		w.considerEdit(wh)
	} else if before.Status.Phase.Finished() && !wh.wf.Status.Phase.Finished() {
		wh.retries++
		// A retry may run a step again if a replacement of the workflow had removed the step's node.
		for id, a := range wh.attempts {
			a.mayRepeat = a.mayRepeat || wh.rewritten && before.Status.Nodes[id] == nil
		}
	}
	for id, n := range before.Status.Nodes {
		if after := wh.wf.Status.Nodes[id]; c.User != editor && n.Phase.Finished() && (after == nil || !after.Phase.Finished()) {
			delete(wh.attempts, id)
		}
	}
	w.noteListed(wh)
	delete(w.webhook.streaks, wh) // The replica may now have something else to write.
	if c.User == releaser {
		wh.handBack()
	}
	if wh.isScheduled() {
		w.checkScheduled(wh)
	}
	if wh.controls.Shutdown != oldControls.Shutdown || wh.controls.isShutDown() && !oldControls.isShutDown() {
		w.expectShutdown(wh)
	}
	w.prompt(wh)
}

// handBack applies Argo's rule, which holds from now on: a pending node whose pod was removed gets another pod.
func (wh *workflowHistory) handBack() {
	for id, a := range wh.attempts {
		a.mayRepeat = a.mayRepeat || wh.disturbed[id] && a.listed != nil && a.listed.removed
	}
}

// read decodes a new version.
func (wh *workflowHistory) read(object *apimodel.Custom) error {
	before := wh.wf
	wh.wf = &api.Workflow{ObjectMeta: object.ObjectMeta, Spec: object.Fields["spec"]}
	if !bytes.Equal(before.Spec, wh.wf.Spec) {
		wh.controls = controls{}
		if err := apimodel.JSON.Unmarshal(wh.wf.Spec, &wh.controls); err != nil {
			return err
		}
	}
	if status := object.Fields["status"]; status != nil {
		return apimodel.JSON.Unmarshal(status, &wh.wf.Status)
	}
	return nil
}

// noteListed assigns each pod that a commit lists for the first time to its node's current attempt.
func (w *world) noteListed(wh *workflowHistory) {
	for uid := range strings.SplitSeq(wh.wf.Annotations[api.AnnotationStarting], ",") {
		if ph := w.pods[types.UID(uid)]; ph != nil && ph.workflow == wh && ph.attempt == nil {
			ph.list()
			w.checkListed(ph)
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
