package reconciler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry"
)

// recentlyStarted is Argo's line between a pod that is missing and one that may only be late.
const recentlyStarted = 10 * time.Second

// maxRealtime bounds the real-time gauges of one workflow, each of which every scrape reads.
const maxRealtime = 10_000

var errTooManyRealtime = fmt.Errorf("the workflow shows %d real-time gauges, which is the limit", maxRealtime)

// observed is the stored workflow as it was last counted. Changes are found by comparing stored
// versions, so a commit counts once whether its reply comes, is lost, or is a conflict.
type observed struct {
	version string
	phase   api.Phase
	// withPods holds the open nodes that have a pod, by ID.
	withPods map[string]*api.Node
	// uncommitted holds the workflow's own samples until what they measure is stored as finished.
	uncommitted []metrics.Custom

	trace *tracing.Workflow
	// traced is that version, for as long as its trace is open.
	traced *store.Object

	// Reconciler.mu guards these. podNewsAt is when a pod first changed since the last full pass.
	podNewsAt time.Time
	census    census
	realtime  map[string][]metrics.Custom
}

// observing is what one pass has to tell.
type observing struct {
	span      trace.Span
	waitsOn   engine.WaitKind
	podEnded  bool
	podNewsOf time.Time
}

// observeDecision keeps a Step's samples, and makes a condition of each that can have no series.
func (p *pass) observeDecision(decision engine.Decision) {
	p.trace.Adopt(&p.loaded.doc.Workflow.ObjectMeta)
	if p.waitsOn = ""; len(decision.Waits) > 0 {
		p.waitsOn = decision.Waits[0].Kind
	}
	running := map[string][]metrics.Custom{}
	room := p.realtimeRoom(decision.Samples)
	for _, sample := range decision.Samples {
		switch custom, err := metrics.Admit(p.key.Namespace, sample); {
		case err != nil:
			p.dirty = p.loaded.engine.RefuseMetric(sample.Metric.Name, err) || p.dirty
		case sample.Since.IsZero():
			p.uncommitted = append(p.uncommitted, custom)
		case room <= 0:
			p.dirty = p.loaded.engine.RefuseMetric(sample.Metric.Name, errTooManyRealtime) || p.dirty
		default:
			room--
			running[sample.NodeID] = append(running[sample.NodeID], custom)
		}
	}
	if len(running) > 0 {
		p.showRealtime(running)
	}
}

// realtimeRoom returns how many real-time gauges the samples may have. They take the place of their nodes' earlier ones.
func (o *observed) realtimeRoom(samples []engine.Sample) int {
	if len(samples) == 0 {
		return 0
	}
	sampled, room := map[string]bool{}, maxRealtime
	for _, sample := range samples {
		sampled[sample.NodeID] = true
	}
	// Only the workflow's own passes change the map, so reading it here takes no lock.
	for id, gauges := range o.realtime {
		if !sampled[id] {
			room -= len(gauges)
		}
	}
	return room
}

func (p *pass) observeCommit(stored *store.Object, err error) {
	switch {
	case err == nil:
		metrics.Commits.Inc("stored")
		p.probeWatch(stored)
		p.observeStored()
	case apierrors.IsConflict(err):
		metrics.Commits.Inc("conflict")
	default:
		metrics.Commits.Inc("error")
	}
}

// observeStored takes p.loaded at a time when it equals what is stored.
func (p *pass) observeStored() {
	samples := p.uncommitted
	if p.uncommitted = nil; p.version == p.loaded.snapshot.ResourceVersion {
		return
	}
	// What another term wrote was that term's to count.
	wf, ours := p.loaded.doc.Workflow, p.version != "" && p.isStamped()
	if ours && wf.Status.Phase != p.phase && !p.phase.Finished() {
		countPhase(wf, p.phase, p.now)
	}
	p.observePods(wf, ours)
	for _, sample := range samples {
		if ours && hasEnded(wf, sample.NodeID) {
			sample.Record()
		}
	}
	p.version, p.phase = p.loaded.snapshot.ResourceVersion, wf.Status.Phase
	p.takeCensus(wf)
	p.traceStored()
}

// hasEnded is about the workflow itself if nodeID is empty.
func hasEnded(wf *api.Workflow, nodeID string) bool {
	n := wf.Status.Nodes[nodeID]
	return nodeID == "" && finished(wf) || n != nil && n.Phase.Finished()
}

func countPhase(wf *api.Workflow, before api.Phase, now time.Time) {
	entered := []api.Phase{wf.Status.Phase}
	if wf.Status.Phase.Finished() && before != api.Running && len(wf.Status.Nodes) > 0 {
		entered = []api.Phase{api.Running, wf.Status.Phase}
	}
	for _, phase := range entered {
		metrics.WorkflowPhases.Inc(string(phase), wf.Namespace)
	}
	var part struct {
		Ref *spec.WorkflowTemplateRef `json:"workflowTemplateRef"`
	}
	// The search spares most workflows a second decoding of their spec.
	if !bytes.Contains(wf.Spec, []byte(`"workflowTemplateRef"`)) || json.Unmarshal(wf.Spec, &part) != nil || part.Ref == nil {
		return
	}
	name, cluster := telemetry.Clip(part.Ref.Name), strconv.FormatBool(part.Ref.ClusterScope)
	if before == "" {
		entered = append(entered, "New")
	}
	for _, phase := range entered {
		metrics.TemplatePhases.Inc(name, wf.Namespace, cluster, string(phase))
	}
	if wf.Status.Phase.Finished() {
		metrics.TemplateRuntime.Observe(now.Sub(wf.Status.StartedAt.Time), name, wf.Namespace, cluster)
	}
}

func (p *pass) observePods(wf *api.Workflow, count bool) {
	for id, before := range p.withPods {
		n := wf.Status.Nodes[id]
		if count && n != nil && n != before {
			p.countPod(wf, before, n)
		}
		if p.withPods[id] = n; n == nil || n.Phase.Finished() || n.AwaitsPod() {
			delete(p.withPods, id)
		}
	}
	for _, id := range p.loaded.engine.OpenPods() {
		if n := wf.Status.Nodes[id]; p.withPods[id] == nil && !n.AwaitsPod() {
			if p.withPods == nil {
				p.withPods = map[string]*api.Node{}
			}
			if p.withPods[id] = n; count {
				metrics.PodPhases.Inc(string(api.Pending), wf.Namespace)
				p.countPod(wf, &api.Node{Phase: api.Pending, FailedPodRestarts: n.FailedPodRestarts}, n)
			}
		}
	}
	if len(p.withPods) == 0 {
		p.withPods = nil
	}
}

// Kubernetes' reasons are single words. Anything else in a message is no label.
var (
	leadingReason = regexp.MustCompile(`^([A-Z][A-Za-z]{0,63})(?::|$)`)
	nodeCondition = regexp.MustCompile(`\[([A-Z][A-Za-z]{0,63})\]`)
)

func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func (p *pass) countPod(wf *api.Workflow, before, n *api.Node) {
	switch {
	case n.Phase.Finished():
		// A short step is never stored as Running.
		if before.Phase == api.Pending && (n.Phase == api.Succeeded || n.Outputs != nil && n.Outputs.ExitCode != nil) {
			metrics.PodPhases.Inc(string(api.Running), wf.Namespace)
		}
		metrics.PodPhases.Inc(string(n.Phase), wf.Namespace)
		if p.podEnded = true; n.Phase == api.Error && p.gone[wf.PodName(n)] {
			// A client may have written any phase, and this metric has no namespace to charge for it.
			phase := api.Pending
			if before.Phase == api.Running {
				phase = api.Running
			}
			metrics.PodsMissing.Inc(string(phase), strconv.FormatBool(p.now.Sub(n.StartedAt.Time) <= recentlyStarted))
		}
	case n.FailedPodRestarts > before.FailedPodRestarts:
		var status corev1.PodStatus
		if pod := p.pods[wf.PodName(n)]; pod != nil {
			status = pod.Status
		}
		metrics.PodRestarts.Inc(firstGroup(leadingReason, status.Reason), firstGroup(nodeCondition, status.Message), wf.Namespace)
	case n.Phase != before.Phase && !n.AwaitsPod():
		metrics.PodPhases.Inc(string(n.Phase), wf.Namespace)
	case n.Phase == api.Pending && n.Message != before.Message && !n.Stopping():
		if reason := firstGroup(leadingReason, n.Message); reason != "" && reason != "PodInitializing" && !strings.HasPrefix(before.Message, reason) {
			metrics.PodsPending.Inc(reason, wf.Namespace)
		}
	}
}

// observeUngate takes a pod that has just been let run.
func (p *pass) observeUngate(pod *corev1.Pod) {
	now := p.Env.Now()
	p.trace.SeePod(pod, now)
	if p.podEnded {
		metrics.StepWait.Observe(now.Sub(cmp.Or(p.podNewsOf, p.now)))
	}
}

// observeEnd takes the outcome of a pass.
func (p *pass) observeEnd(err error) {
	if p.span != nil {
		telemetry.End(p.span, err)
	}
	if p.rested {
		return
	}
	metrics.Operations.Observe(p.Env.Now().Sub(p.now))
	metrics.Processed.Inc()
	if _, panicked := errors.AsType[*panicError](err); panicked {
		metrics.Errors.Inc(metrics.OperationPanic)
	}
	if errors.Is(err, ErrFenced) {
		metrics.Fenced.Inc("stamp")
	} else if err != nil {
		metrics.QueueRetries.Inc(metrics.WorkflowQueue)
	}
	p.finishCensus(err != nil)
}
