package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const oomKilled = "OOMKilled"

// failures returns where a workflow's failure began, and the failures that it went on after.
func failures(r *run) (all, passedOver []Failure) {
	wf := r.Workflow
	var causes, stopped, passed []*api.Node
	if slices.ContainsFunc(slices.Collect(maps.Values(wf.Status.Nodes)), func(n *api.Node) bool { return n.Phase.Unsuccessful() }) {
		causes, stopped, passed = r.tree().causes(func(n *api.Node) bool { return r.neverRan(n) != nil })
	}
	all = r.describeAll(slices.Concat(causes, stopped))
	if wf.Status.Phase.Unsuccessful() && (all == nil || saysMore(wf)) {
		whole, at := Failure{Phase: wf.Status.Phase, Message: wf.Status.Message, Finished: wf.Status.FinishedAt.Time}, 0
		if len(causes) > 0 {
			at = len(all)
		}
		all = slices.Insert(all, at, whole)
	}
	return all, r.describeAll(passed)
}

// describeAll gives one entry to the nodes of a template that failed in the same way.
func (r *run) describeAll(nodes []*api.Node) (all []Failure) {
	kept, index := lastlines.Of(r.Workflow), map[[3]string]int{}
	for _, n := range nodes {
		f := r.describe(n, kept)
		key := [3]string{f.Template, strings.ReplaceAll(f.Message, r.Workflow.PodName(n), ""), cmp.Or(f.NeverRan, &Delay{}).Cause}
		i, seen := index[key]
		switch {
		case !seen:
			index[key], all = len(all), append(all, f)
		case all[i].LastLines == nil && f.LastLines != nil:
			f.Alike = all[i].Alike + 1
			all[i] = f
		default:
			all[i].Alike++
		}
	}
	return all
}

// saysMore reports whether a failed workflow's message is its own, and not one that it took from a node.
func saysMore(wf *api.Workflow) bool {
	if statustext.SaysShutDown(wf.Status.Message) {
		return true
	}
	for _, n := range wf.Status.Nodes {
		if n.Phase.Unsuccessful() && statustext.PassesOn(wf.Status.Message, n.Message) {
			return false
		}
	}
	return statustext.HasText(wf.Status.Message)
}

// addAttempts tells of the nearest retryStrategy: the node's own, or that of a template around it.
func (r *run) addAttempts(f *Failure, n *api.Node) {
	for at, t := n, r.tree(); at != nil; at = t.parent[at.ID] {
		retry, number := t.attempt(at)
		if retry == nil {
			continue
		}
		f.Attempts = number + 1
		if at != n {
			f.AttemptsOf = r.pathOf(retry)
		}
		if retry.Phase.Finished() && !statustext.Repeats(at.Message, retry.Message) {
			f.GaveUp = statustext.WithoutCause(retry.Message, at.Message)
		}
		return
	}
}

// nameStep puts a step in place of its group, which takes the blame for a step that cannot be expanded.
func (r *run) nameStep(f *Failure, group *api.Node) {
	if boundary := r.tree().spec.boundary(group); boundary != nil && strings.HasPrefix(f.Node, "[") {
		f.Node = boundary.Template() + f.Node
	}
	switch names := r.tree().spec.unstarted(group); {
	case len(names) == 1:
		f.Node = r.pathOf(&api.Node{Name: statustext.MemberName(group.Name, names[0])})
	case len(names) > 1:
		f.Meaning = "these steps of the group did not start: " + strings.Join(names, ", ")
	}
}

func (r *run) describe(n *api.Node, kept lastlines.Kept) Failure {
	f := Failure{Node: r.pathOf(n), NodeID: n.ID, Template: n.Template(), Phase: n.Phase, Message: n.Message, Finished: n.FinishedAt.Time}
	r.addAttempts(&f, n)
	if f.Meaning = r.tree().spec.timeLimit(n); n.Type == api.TypeStepGroup {
		r.nameStep(&f, n)
	}
	if !n.Type.RunsPod() {
		return f
	}
	p, since := r.pods[r.Workflow.PodName(n)], cmp.Or(r.lastStage(n.ID).Start, n.StartedAt.Time)
	f.NeverRan, f.LastLines, f.Host = r.neverRan(n), kept.Lines(n.ID), n.HostNodeName
	f.Warning = r.warning(n, since, n.Message+cmp.Or(f.NeverRan, &Delay{}).Cause)
	f.addExit(n, p)
	if p != nil || n.HostNodeName != "" {
		f.Pod = r.Workflow.PodName(n)
	}
	if f.Pod != "" && (f.NeverRan == nil || f.ExitCode != nil) {
		f.Log = r.logOf(n, p)
	}
	return f
}

// neverRan returns the wait that a step ended in, or nil if it ran or nothing is known to have held it up.
func (r *run) neverRan(n *api.Node) *Delay {
	last := r.lastStage(n.ID)
	if !n.Type.RunsPod() || last.Kind == "" || last.Outwardly() == stages.Running || last.Cause == "" {
		return nil
	}
	// A step that has an exit code has run, though perhaps only an init container of it.
	if _, exited := statustext.ParseExit(n.Message); exited {
		return nil
	}
	return new(r.delay(n.ID, last))
}

func (r *run) logOf(n *api.Node, p *corev1.Pod) *Log {
	log := &Log{Unknown: r.PodsForbidden}
	if p != nil {
		log.Container = lastlines.Container(n, p)
	}
	exit, _ := statustext.ParseExit(n.Message)
	if n.Outputs != nil {
		for _, a := range n.Outputs.Artifacts {
			if a.Name == cmp.Or(log.Container, exit.Container, "main")+"-logs" && !a.Deleted {
				log.Artifact, log.Key = a.Name, a.Key()
			}
		}
	}
	return log
}

// signals has Linux's numbers, whatever system this runs on.
var signals = strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP " +
	"TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS")

// addExit adds the exit code, and what it or the message means. p may be nil.
func (f *Failure) addExit(n *api.Node, p *corev1.Pod) {
	exit, exited := statustext.ParseExit(n.Message)
	if !exited && n.Outputs != nil && n.Outputs.ExitCode != nil && f.NeverRan == nil {
		code, err := strconv.ParseInt(*n.Outputs.ExitCode, 10, 32)
		exit.Code, exited = int32(code), err == nil && code != 0
	}
	if exited {
		f.ExitCode = &exit.Code
		if number := int(exit.Code) - 128; number >= 1 && number <= len(signals) {
			f.Signal = "SIG" + signals[number-1]
		}
	}
	switch {
	case exit.Reason == oomKilled:
		f.Meaning = "it ran out of memory, and the kernel killed it" + memoryLimit(p, cmp.Or(exit.Container, "main"))
	case statustext.SaysEvicted(n.Message) || p != nil && p.Status.Reason == "Evicted":
		f.Meaning = "its pod was evicted"
	case exit.Code == 126:
		f.Meaning = "a shell exits so if a command cannot be run"
	case exit.Code == 127:
		f.Meaning = "a shell exits so if a command is not found"
	}
}

func memoryLimit(p *corev1.Pod, container string) string {
	if p == nil {
		return ""
	}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if limit, ok := c.Resources.Limits[corev1.ResourceMemory]; ok && c.Name == container {
			return "; its limit is " + limit.String()
		}
	}
	return ""
}

const (
	// maxLogs bounds the logs that one command reads from pods, and logTimeout the wait for each.
	maxLogs    = 10
	logTimeout = 3 * time.Second
)

// A logReader gets the last lines that a workflow has not kept, from pods that still exist.
type logReader struct {
	client *kubeclient.Client
	left   int
}

func (l *logReader) addLastLines(ctx context.Context, r *run, all []Failure) {
	for i := range all {
		f := &all[i]
		if f.LastLines != nil || f.Log == nil || f.Log.Container == "" || l.left == 0 {
			continue
		}
		l.left--
		ctx, cancel := context.WithTimeout(ctx, logTimeout)
		log, _ := store.TailLog(ctx, l.client, r.pods[f.Pod], f.Log.Container, lastlines.Lines)
		if ctx.Err() != nil {
			l.left = 0
		}
		cancel()
		f.LastLines = lastlines.Kept{f.NodeID: lastlines.Clip(log)}.Lines(f.NodeID)
	}
}
