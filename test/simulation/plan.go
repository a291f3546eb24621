package simulation

import (
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// A Fault is one kind of thing that goes wrong.
type Fault string

// What can befall a request.
const (
	lostRequest       Fault = "lost request"
	lostReply         Fault = "lost reply"
	duplicatedRequest Fault = "duplicated request"
	lateRequest       Fault = "late request"
	lateReply         Fault = "late reply"
	throttledRequest  Fault = "throttled request"
)

// What can befall a watch.
const (
	laggingWatch Fault = "lagging watch"
	droppedWatch Fault = "dropped watch"
	expiredWatch Fault = "expired watch"
)

// The incidents, which befall a replica or a server.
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

// What can befall a pod.
const (
	podCollected Fault = "finished pod collected"
	podEvicted   Fault = "pod evicted"
	podDrained   Fault = "pod drained"
	podDeleted   Fault = "pod deleted"
	podErased    Fault = "pod erased with its finalizer"
	nodeLost     Fault = "node lost"
)

// How else a run may differ.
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

// A plan is the character of one run. Each run has only a few kinds of fault, and a different few:
// with all at once, most would hide each other.
type plan struct {
	Replicas, Shards int
	// Users submit a workflow each, of at most Steps pods, and make at most Whims actions on it.
	Users, Steps, Whims int
	// Cron and Contest, if set, are what is run instead.
	Cron    bool
	Contest contest
	// FromArgo has Argo's controller begin the workflows.
	FromArgo bool
	// Latency is the longest that a sound request takes each way.
	Latency time.Duration
	// StepTime is the longest that a step runs.
	StepTime time.Duration

	// Requests and Watches are the faults that strike Rate in a hundred of those, Budget times in all.
	Requests, Watches []Fault
	Rate, Budget      int
	Pods              []Fault
	// Incidents strike in this order, each as some replica sends a request.
	Incidents []Fault
	Webhook   webhookPlan
	Edit      Fault

	// Neighbour adds a tenant in a second namespace. It has the webhook, if there is one, or else makes the Forgeries.
	Neighbour bool
	Forgeries []Fault

	// Terminates has the first step that starts get its workflow terminated.
	Terminates bool
	// Events turns workflowEvents on.
	Events bool
	// Endless steps do not end by themselves once their workflow is halted.
	Endless bool
	// Flaky steps fail half the time until their workflow has been retried, and Mended ones succeed from then on.
	Flaky, Mended bool
	// LargeOutputs come in task results, not in termination messages.
	LargeOutputs bool
	// ArchivesLogs gives every pod a wait container, which stores its log however it ends.
	ArchivesLogs bool
	// RestartsPods turns failedPodRestart on.
	RestartsPods bool
	// Expires gives the workflows a time to live.
	Expires bool
	// Lean runs never answer the lists that have no bearing on their workload, which would be a third of their cost.
	Lean bool
}

// How many runs in a hundred are of each special kind. The rest are of one small workflow: most
// mistakes in a protocol show with two steps and two owners, at a fraction of the cost.
const largeRuns, cronRuns, contestRuns = 3, 3, 12

// How many runs in a hundred have each of these, whatever their kind.
const argoRuns, webhookRuns, neighbourRuns, editRuns = 5, 12, 10, 10

// neglects reports whether a run leaves a replica's request unanswered for ever.
func (p plan) neglects(what string) bool {
	verb, rest, _ := strings.Cut(what, " ")
	switch resource, selector, _ := strings.Cut(rest, " "); {
	case !p.Lean:
		return false
	case verb == "WATCH":
		return resource == "namespaces" || resource == apimodel.ConfigMaps
	case verb != "LIST":
		return false
	case resource == apimodel.CronWorkflows:
		return !p.Cron
	case resource == apimodel.Workflows:
		return selector == "" && !p.Cron && !p.Expires // The collection of finished ones begins with this.
	default:
		return strings.HasSuffix(resource, "workflowtemplates")
	}
}

func newPlan(d dice) plan {
	p := plan{
		Replicas: pick(d, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3), Shards: pick(d, 1, 2, 2, 2, 2, 2, 2, 2, 2, 4),
		Users: 1, Steps: pick(d, 1, 2), Whims: pick(d, 0, 0, 0, 1, 1),
		Latency:  pick(d, time.Millisecond, 5*time.Millisecond, 40*time.Millisecond),
		StepTime: pick(d, 20*time.Millisecond, 300*time.Millisecond, 3*time.Second),
		Requests: some(d, 25, requestFaults...), Watches: some(d, 30, watchFaults...), Pods: some(d, 15, podFaults...),
		Rate: pick(d, 5, 15, 40), Budget: pick(d, 2, 5, 12),
		Endless: d.chance(70), Mended: d.chance(60), LargeOutputs: d.chance(20), RestartsPods: d.chance(30),
		Expires: d.chance(5), Lean: d.chance(95),
	}
	switch kind := d.IntN(100); {
	case kind < cronRuns:
		p.Cron = true
	case kind < cronRuns+contestRuns:
		p.Contest, p.Incidents = newContest(d), some(d, 20, etcdWiped, reshard)
	case kind < cronRuns+contestRuns+largeRuns:
		p.Replicas, p.Shards, p.Users, p.Steps, p.Whims = 2+d.IntN(2), pick(d, 2, 4), pick(d, 1, 2, 3), 3+d.IntN(4), d.IntN(5)
	}
	p.Flaky = p.Whims > 0 && d.chance(50)
	for range pick(d, 0, 1, 1, 1, 2, 3) {
		p.Incidents = slices.Insert(p.Incidents, d.IntN(len(p.Incidents)+1), pick(d, incidents...))
	}
	p.ArchivesLogs, p.Events = d.chance(30), d.chance(5)
	p.FromArgo = !p.Cron && d.chance(argoRuns)
	if !p.Cron && d.chance(webhookRuns) {
		p.addWebhook(d)
	}
	if !p.Cron && !p.FromArgo && d.chance(neighbourRuns) {
		p.addNeighbour(d)
	}
	if !p.Cron && !p.FromArgo && p.Webhook.Does == "" && d.chance(editRuns) {
		p.addEdit(d)
	}
	return p
}
