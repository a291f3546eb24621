package simulation

import (
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// A Fault is one kind of thing that goes wrong.
type Fault string

// Faults of a request.
const (
	lostRequest       Fault = "lost request"
	lostReply         Fault = "lost reply"
	duplicatedRequest Fault = "duplicated request"
	lateRequest       Fault = "late request"
	lateReply         Fault = "late reply"
	throttledRequest  Fault = "throttled request"
)

// Faults of a watch.
const (
	laggingWatch Fault = "lagging watch"
	droppedWatch Fault = "dropped watch"
	expiredWatch Fault = "expired watch"
)

// Incidents, which are faults of a whole replica or server.
const (
	crash           Fault = "crash"
	pause           Fault = "pause"
	stoppedClock    Fault = "pause with a stopped clock"
	slowClock       Fault = "slow clock"
	departure       Fault = "departure"
	arrival         Fault = "arrival"
	cutFromAPI      Fault = "cut off from the API server"
	cutFromEtcd     Fault = "cut off from etcd"
	suspicion       Fault = "suspected by gossip"
	leaseLost       Fault = "one lease lost"
	allLeasesLost   Fault = "all leases lost"
	etcdOutage      Fault = "etcd without quorum"
	etcdWiped       Fault = "etcd wiped"
	apiRestart      Fault = "API server restarted"
	epochsForgotten Fault = "shard Leases deleted"
	reshard         Fault = "reshard"
	drain           Fault = "replica drained"
	release         Fault = "release and its undo"
)

// Faults of a pod.
const (
	podCollected Fault = "finished pod collected"
	podEvicted   Fault = "pod evicted"
	podDrained   Fault = "pod drained"
	podDeleted   Fault = "pod deleted"
	podErased    Fault = "pod erased with its finalizer"
	nodeLost     Fault = "node lost"
)

// Other ways in which a run may differ. They are counted like faults.
const (
	takeOver        Fault = "take-over from Argo"
	secondNamespace Fault = "second namespace"
)

var (
	requestFaults = []Fault{lostRequest, lostReply, duplicatedRequest, lateRequest, lateReply, throttledRequest}
	watchFaults   = []Fault{laggingWatch, droppedWatch, expiredWatch}
	incidents     = []Fault{
		crash, pause, stoppedClock, slowClock, departure, arrival, cutFromAPI, cutFromEtcd, suspicion,
		leaseLost, allLeasesLost, etcdOutage, etcdWiped, apiRestart, epochsForgotten, reshard, reshard, drain, release,
	}
	podFaults = []Fault{podCollected, podEvicted, podDrained, podDeleted, podErased, nodeLost}
)

// A plan says what happens in one run. Each run has only a few kinds of fault, and each seed picks different ones. With all
// kinds at once, most faults would hide the effects of the others.
type plan struct {
	Replicas, Shards int
	// Each of the Users submits one workflow of at most Steps pods, and acts on it at most Actions times.
	Users, Steps, Actions int
	// Cron or SharedLimit, if set, replaces those workflows: with a CronWorkflow, or with workflows that compete for permits.
	Cron        bool
	SharedLimit sharedLimit
	// FromArgo makes Argo's controller start the workflows, so that Oarlock must take them over.
	FromArgo bool
	// Latency is the longest that a request or a reply takes when no fault affects it.
	Latency time.Duration
	// StepTime is the longest that a step runs.
	StepTime time.Duration

	// Requests and Watches are the kinds of fault that hit requests and watch events. Each of those is hit with a chance of
	// Rate percent, until MaxFaults faults have been injected.
	Requests, Watches []Fault
	Rate, MaxFaults   int
	Pods              []Fault
	// Incidents happen in this order. Each is triggered when some replica sends a request.
	Incidents []Fault
	Webhook   webhookPlan
	Edit      Fault

	// Neighbour adds a tenant in a second namespace. The webhook, if there is one, affects only that tenant. Otherwise the
	// tenant makes the Forgeries.
	Neighbour bool
	Forgeries []Fault

	// Terminates makes an administrator terminate the workflow of the first step that starts.
	Terminates bool
	// Events turns workflowEvents on.
	Events bool
	// Endless steps do not end by themselves once their workflow is shut down, so the controller has to stop them.
	Endless bool
	// Flaky steps fail half the time until their workflow has been retried. Mended steps always succeed after a retry.
	Flaky, Mended bool
	// LargeOutputs come in task results, not in termination messages.
	LargeOutputs bool
	// ArchivesLogs gives every pod a wait container, which stores its log however it ends.
	ArchivesLogs bool
	// RestartsPods turns failedPodRestart on.
	RestartsPods bool
	// Expires gives the workflows a time to live.
	Expires bool
	// Lean runs never answer the lists that their workload does not need. Answering would add half to a run's cost.
	Lean bool
}

// The percentage of runs of each special kind. The rest have one small workflow, because most mistakes in a protocol show
// with two steps and two owners, at a fraction of the cost.
const largeRuns, cronRuns, sharedLimitRuns = 3, 3, 12

// The percentage of runs that have each of these features, whatever their kind.
const argoRuns, webhookRuns, neighbourRuns, editRuns = 5, 12, 10, 10

// neglects reports whether a Lean run never answers this request.
func (p plan) neglects(what string) bool {
	verb, rest, _ := strings.Cut(what, " ")
	resource, selector, _ := strings.Cut(rest, " ")
	switch {
	case !p.Lean:
		return false
	case verb == "WATCH":
		return resource == "namespaces" || resource == apimodel.ConfigMaps
	case verb != "LIST":
		return false
	case resource == apimodel.CronWorkflows:
		return !p.Cron
	case resource == apimodel.Workflows:
		cleansUp := selector == "" || strings.HasPrefix(selector, api.LabelCompleted+"=true")
		return cleansUp && !p.Cron && !p.Expires
	default:
		return strings.HasSuffix(resource, "workflowtemplates")
	}
}

func newPlan(r random) plan {
	p := plan{
		Replicas: pick(r, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3), Shards: pick(r, 1, 2, 2, 2, 2, 2, 2, 2, 2, 4),
		Users: 1, Steps: pick(r, 1, 2), Actions: pick(r, 0, 0, 0, 1, 1),
		Latency:  pick(r, time.Millisecond, 5*time.Millisecond, 40*time.Millisecond),
		StepTime: pick(r, 20*time.Millisecond, 300*time.Millisecond, 3*time.Second),
		Requests: some(r, 25, requestFaults...), Watches: some(r, 30, watchFaults...), Pods: some(r, 15, podFaults...),
		Rate: pick(r, 5, 15, 40), MaxFaults: pick(r, 2, 5, 12),
		Endless: r.chance(70), Mended: r.chance(60), LargeOutputs: r.chance(20), RestartsPods: r.chance(30),
		Expires: r.chance(5), Lean: r.chance(95),
	}
	switch kind := r.IntN(100); {
	case kind < cronRuns:
		p.Cron = true
	case kind < cronRuns+sharedLimitRuns:
		p.SharedLimit, p.Incidents = newSharedLimit(r), some(r, 20, etcdWiped, reshard)
	case kind < cronRuns+sharedLimitRuns+largeRuns:
		p.Replicas, p.Shards, p.Users, p.Steps, p.Actions = 2+r.IntN(2), pick(r, 2, 4), pick(r, 1, 2, 3), 3+r.IntN(4), r.IntN(5)
	}
	p.Flaky = p.Actions > 0 && r.chance(50)
	for range pick(r, 0, 1, 1, 1, 2, 3) {
		p.Incidents = slices.Insert(p.Incidents, r.IntN(len(p.Incidents)+1), pick(r, incidents...))
	}
	p.ArchivesLogs, p.Events = r.chance(30), r.chance(5)
	p.FromArgo = !p.Cron && r.chance(argoRuns)
	if !p.Cron && r.chance(webhookRuns) {
		p.addWebhook(r)
	}
	if !p.Cron && !p.FromArgo && r.chance(neighbourRuns) {
		p.addNeighbour(r)
	}
	if !p.Cron && !p.FromArgo && p.Webhook.Does == "" && r.chance(editRuns) {
		p.addEdit(r)
	}
	return p
}
