package bench

import (
	"fmt"
	"strings"
	"time"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/trial"
	"oarlock.dev/oarlock/internal/install"
)

// FileScenario runs the user's own workflow.
const FileScenario = "file"

type scenario struct {
	name, summary string
	job           trial.Job
	form          load.Form
	// floor says that it can be run with no engine, and collected that its pods are deleted as they end.
	floor, collected bool
	// failover fails the leader, and twoNamespaces puts the small workflows in one of their own.
	failover, twoNamespaces bool
	// bystander repeats Oarlock's rows with locks in use in that namespace.
	bystander bool
	// adjust sets what differs from the burst.
	adjust func(*Options)
}

var scenarios = []scenario{
	{name: "burst", summary: "many short workflows at once: steps a second, and the cost of a step", floor: true,
		adjust: func(*Options) {}},
	{name: "steady", summary: "workflows at a fixed rate, whatever the controller does: the wait between steps", floor: true,
		adjust: func(o *Options) { o.Workflows, o.Rate = 90, 3 }},
	{name: "fanout", summary: "one workflow of many parallel steps", form: load.FanOut, floor: true,
		adjust: func(o *Options) { o.Workflows, o.Steps = 1, []int{1000} }},
	{name: "chain", summary: "one workflow whose pods really run, one after another: the time a step takes", floor: true,
		adjust: func(o *Options) { o.Workflows, o.Steps, o.RealPods = 1, []int{20}, true }},
	{name: "backlog", summary: "many suspended workflows: memory, and the time to take a killed replica's over",
		job: trial.Backlog, form: load.Suspended,
		adjust: func(o *Options) { o.Workflows, o.Steps, o.Replicas = 5000, nil, []int{install.DefaultReplicas} }},
	{name: "scale-out", summary: "a burst on 1 and on 4 replicas, each held to a small share of a core",
		adjust: func(o *Options) { o.Replicas, o.CPU = []int{1, 4}, 0.07 }},
	{name: "fairness", summary: "one namespace's burst, and the waits of another's trickle beside it", floor: true, twoNamespaces: true,
		adjust: func(o *Options) { o.Beside = 2 }},
	{name: "bystander", summary: "a burst, with and without locks and limits in use in another namespace",
		twoNamespaces: true, bystander: true,
		adjust: func(o *Options) { o.Beside = 1 }},
	{name: "failover", summary: "steady work while the leader is killed or frozen: take-over, and steps run twice",
		collected: true, failover: true,
		adjust: func(o *Options) {
			o.Workflows, o.Steps, o.Rate, o.StepTime, o.Replicas = 200, []int{3}, 5, time.Second, []int{install.DefaultReplicas}
		}},
	{name: "stale-cache", summary: "a burst with every watch event late: 409s, and steps run twice", collected: true,
		adjust: func(o *Options) { o.Workflows, o.Steps, o.WatchDelay = 100, []int{3}, 3*time.Second }},
	{name: "grants", summary: "one loop whose steps share a mutex, at three lengths: the cost of a grant", form: load.Contended,
		adjust: func(o *Options) { o.Workflows, o.Steps = 1, []int{100, 400, 1600} }},
	{name: "large", summary: "nine workflows that pass a 20 KB parameter to 1,900 steps each: memory", form: load.Large,
		adjust: func(o *Options) { o.Workflows, o.Steps, o.Replicas = 9, []int{1900}, []int{install.DefaultReplicas} }},
	{name: "idle", summary: "replicas with nothing to do: the share of a core that one uses", job: trial.Idle, form: load.Idle,
		adjust: func(o *Options) {
			o.Workflows, o.Steps, o.Replicas, o.IdleFor = 0, nil, []int{install.DefaultReplicas}, 20*time.Second
		}},
	{name: "cleanup", summary: "finished workflows are archived in PostgreSQL and deleted: the busiest replica's share", job: trial.Expired,
		adjust: func(o *Options) { o.Workflows, o.Replicas = 20_000, []int{4} }},
	{name: "cron", summary: "CronWorkflows that are all due on one minute, against a plain client that creates the workflows",
		job: trial.Scheduled, form: load.Instant, floor: true,
		adjust: func(o *Options) { o.Workflows, o.Steps, o.Replicas = 2000, nil, []int{install.DefaultReplicas} }},
	{name: FileScenario, form: load.Given,
		adjust: func(o *Options) { o.Workflows, o.Steps = 50, nil }},
}

// Scenarios lists the built-in scenarios, each on a line with what it shows.
func Scenarios() string {
	var text strings.Builder
	for _, s := range scenarios {
		if s.name != FileScenario {
			fmt.Fprintf(&text, "  %-12s %s\n", s.name, s.summary)
		}
	}
	return text.String()
}

func find(name string) (scenario, error) {
	for _, s := range scenarios {
		if s.name == name {
			return s, nil
		}
	}
	return scenario{}, fmt.Errorf("%q is no scenario", name)
}

// Defaults returns a scenario's usual options.
func Defaults(name string) (Options, error) {
	s, err := find(name)
	if err != nil {
		return Options{}, err
	}
	o := Options{
		Scenario: name, Workflows: 300, Steps: []int{5}, Replicas: []int{1}, Shards: []int{install.DefaultShards}, Runs: 1,
		Image: "busybox", PeerImage: "quay.io/argoproj/argoexec:v4.1.2", Patience: 2 * time.Minute,
		// A list, so that a loop over an output has one item.
		StepOutput: "[1]",
	}
	s.adjust(&o)
	return o, nil
}
