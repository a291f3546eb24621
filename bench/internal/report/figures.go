package report

import (
	"math"
	"slices"
	"strconv"
)

// Figure names something that is measured. The names are keys of the JSON, and scripts rely on them.
type Figure string

// The figures.
const (
	Workflows      Figure = "workflows"
	Steps          Figure = "steps"
	Seconds        Figure = "seconds"
	CleanupSeconds Figure = "cleanupSeconds"
	PutOff         Figure = "podsCleanedUpLate"
	StepsPerSecond Figure = "stepsPerSecond"
	SecondsPerStep Figure = "secondsPerStep"

	// These count from the minute on which CronWorkflows are due.
	AllCreated  Figure = "allCreatedSeconds"
	AllReleased Figure = "allReleasedSeconds"
	AllStarted  Figure = "allStartedSeconds"

	IdleCPU        Figure = "idleCpuPercent"
	BusiestIdleCPU Figure = "busiestIdleCpuPercent"
	IdleRequests   Figure = "idleRequestsPerSecond"

	WaitP50       Figure = "waitP50Ms"
	WaitP99       Figure = "waitP99Ms"
	WaitMax       Figure = "waitMaxMs"
	FirstWaitP50  Figure = "firstWaitP50Ms"
	FirstWaitP99  Figure = "firstWaitP99Ms"
	FirstWaitMax  Figure = "firstWaitMaxMs"
	BesideWaitP50 Figure = "besideWaitP50Ms"
	BesideWaitP99 Figure = "besideWaitP99Ms"
	BesideWaitMax Figure = "besideWaitMaxMs"
	Takeover      Figure = "takeoverSeconds"
	// ShardsLost is by how much the shards' epochs rose. From outside, a shard that was handed over looks the same.
	ShardsLost Figure = "shardsLost"

	ControllerCPU Figure = "controllerCpuMsPerStep"
	BusiestCPU    Figure = "busiestReplicaCpuMsPerStep"
	// Capacity is the steps a second at which the busiest replica would fill a core. It is worked out from BusiestCPU.
	Capacity      Figure = "capacityStepsPerSecond"
	BusiestShare  Figure = "busiestReplicaCpuShare"
	LargestShare  Figure = "largestWorkflowShare"
	LargestMemory Figure = "largestReplicaPeakMemoryMiB"
	APIServerCPU  Figure = "apiServerCpuMsPerStep"
	HarnessCPU    Figure = "harnessCpuMsPerStep"
	PeakMemory    Figure = "peakMemoryMiB"
	Writes        Figure = "writesPerStep"
	Reads         Figure = "readsPerStep"
	Bytes         Figure = "kibPerStep"
	Written       Figure = "storedKibPerStep"
	Kept          Figure = "keptKibPerStep"
	Conflicts     Figure = "conflictsPerStep"
	EtcdWrites    Figure = "etcdWrites"

	EtcdWritesPerStep Figure = "etcdWritesPerStep"
	// LockWrites are for the small workflows' locks, and are not among EtcdWrites.
	LockWrites Figure = "etcdWritesForLocksElsewhere"

	RunTwice  Figure = "stepsRunTwice"
	Backwards Figure = "nodesGoneBackwards"
	Stuck     Figure = "workflowsStuck"
	Failed    Figure = "workflowsFailed"
	Untidy    Figure = "podsNotCleanedUp"

	Overlaps         Figure = "mutexOverlaps"
	NotArchived      Figure = "workflowsNotArchived"
	SlotsRepeated    Figure = "scheduledRunsRepeated"
	SlotsNotRecorded Figure = "scheduledRunsNotRecorded"
)

// Figures lacks whatever was not measured.
type Figures map[Figure]float64

type role int

const (
	// A fact describes the work, a cost is compared between rows, and a fault should be zero.
	fact role = iota
	cost
	fault
)

type entry struct {
	figure Figure
	label  string
	role   role
}

// catalog lists the figures in the order in which they are shown.
var catalog = []entry{
	{Workflows, "workflows", fact},
	{Steps, "steps", fact},
	{Seconds, "time, s", cost},
	{CleanupSeconds, "clean-up afterwards, s", fact},
	{PutOff, "pods cleaned up afterwards", fact},
	{StepsPerSecond, "steps a second", cost},
	{SecondsPerStep, "time a step, s", cost},
	{AllCreated, "until all exist, s", cost},
	{AllReleased, "until all are free to run, s", cost},
	{AllStarted, "until all have started, s", cost},
	{IdleCPU, "an idle replica's CPU, % of a core", cost},
	{BusiestIdleCPU, "the busiest one's, % of a core", cost},
	{IdleRequests, "an idle replica's requests a second", fact},
	{WaitP50, "wait between steps p50, ms", cost},
	{WaitP99, "wait between steps p99, ms", cost},
	{WaitMax, "wait between steps max, ms", cost},
	{FirstWaitP50, "wait for first step p50, ms", cost},
	{FirstWaitP99, "wait for first step p99, ms", cost},
	{FirstWaitMax, "wait for first step max, ms", cost},
	{BesideWaitP50, "small workflows' wait p50, ms", cost},
	{BesideWaitP99, "small workflows' wait p99, ms", cost},
	{BesideWaitMax, "small workflows' wait max, ms", cost},
	{Takeover, "take-over, s", cost},
	{ShardsLost, "shards lost or handed over", fact},
	{ControllerCPU, "controller CPU, ms a step", cost},
	{BusiestCPU, "busiest replica's CPU, ms a step", cost},
	{Capacity, "steps a second with a core each", cost},
	{BusiestShare, "busiest replica's share of the CPU", fact},
	{LargestShare, "largest share of the workflows", fact},
	{APIServerCPU, "API server CPU, ms a step", cost},
	{HarnessCPU, "harness CPU, ms a step", fact},
	{PeakMemory, "peak memory, MiB", cost},
	{LargestMemory, "largest replica's peak memory, MiB", cost},
	{Writes, "writes a step", cost},
	{Reads, "reads a step", fact},
	{Bytes, "traffic, KiB a step", cost},
	{Written, "workflow versions stored, KiB a step", cost},
	{Kept, "finished workflows, KiB a step", cost},
	{Conflicts, "409s a step", fact},
	{EtcdWrites, "writes to Oarlock's etcd", fact},
	{EtcdWritesPerStep, "writes to Oarlock's etcd, a step", fact},
	{LockWrites, "more such writes, for locks elsewhere", fact},
	{RunTwice, "steps run twice", fault},
	{Backwards, "nodes gone backwards", fault},
	{Stuck, "workflows stuck", fault},
	{Failed, "workflows failed", fault},
	{Untidy, "pods not cleaned up", fault},
	{Overlaps, "steps run at once under a mutex", fault},
	{NotArchived, "workflows not archived", fault},
	{SlotsRepeated, "scheduled runs repeated", fault},
	{SlotsNotRecorded, "scheduled runs not recorded once", fault},
}

// Quantile returns the least of the sorted values that at least the fraction q of them do not exceed.
func Quantile(sorted []float64, q float64) float64 {
	const slack = 1e-9 // so that 0.07 of 100 is 7, and not 7.000000000000001
	return sorted[max(int(math.Ceil(q*float64(len(sorted))-slack))-1, 0)]
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number shows three digits, or all those before the point.
func number(value float64) string {
	if value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}
