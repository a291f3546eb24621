package bench

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/trial"
)

// work says in words what each row is given.
func (o Options) work(s scenario) string {
	var sizes []string
	for _, steps := range o.Steps {
		sizes = append(sizes, strconv.Itoa(steps))
	}
	text := fmt.Sprintf("%d workflows", o.Workflows)
	if o.Workflows == 1 {
		text = "1 workflow"
	}
	switch s.form {
	case load.Chain:
		text += " of " + strings.Join(sizes, " or ") + " steps in a chain"
	case load.FanOut:
		text += " of " + strings.Join(sizes, " or ") + " parallel steps"
	case load.Contended:
		text += " of " + strings.Join(sizes, " or ") + " parallel steps that share a mutex"
	case load.Large:
		text += fmt.Sprintf(" of %s parallel steps, each given a parameter of %d KB", strings.Join(sizes, " or "), load.LargeParameter/1000)
	case load.Suspended:
		text += ", suspended"
	case load.Instant:
		text += " of one step with no pod, from as many CronWorkflows that are due on one minute"
	case load.Idle:
		text = fmt.Sprintf("nothing to do for %s", o.IdleFor)
	default:
		text += " from the given files"
	}
	add := func(applies bool, format string, args ...any) {
		if applies {
			text += ", " + fmt.Sprintf(format, args...)
		}
	}
	add(s.job == trial.Expired, "finished and to be archived and deleted")
	add(o.Rate > 0, "%g a second", o.Rate)
	add(o.Beside > 0, "beside %g a second of %d steps", o.Beside, besideSteps)
	add(o.StepTime > 0, "each step taking %s", o.StepTime)
	add(o.RealPods, "with pods that really run")
	add(s.collected, "pods deleted as they end")
	add(o.WatchDelay > 0, "watches %s late", o.WatchDelay)
	add(s.failover && o.Freeze == 0, "the leader killed")
	add(o.Freeze > 0, "the leader frozen for %s", o.Freeze)
	add(o.CPU > 0 && o.CPUReplicas == 0, "each controller held to %g of a core", o.CPU)
	add(o.CPUReplicas > 0, "%d of the controllers held to %g of a core", o.CPUReplicas, o.CPU)
	add(o.FeatureGates != "", "the API server with %s", o.FeatureGates)
	add(o.Events, "Events on")
	return text
}

// notes say what the figures leave out.
func (o Options) notes(s scenario) []string {
	notes := []string{}
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	add(o.Cluster != nil, "In your cluster the API server's CPU cannot be measured, as it serves others too. "+
		"The controllers ran on this machine, so every wait includes the way there and back.")
	add(o.Peer != "" && s.job == trial.Submitted && !s.collected && linger(o.Documents) == 0,
		"Argo labels under ten finished pods a second. Those that it had put off were labelled by the harness: "+
			"the writes and the API server's CPU count as Argo's, and its controller is spared the work.")
	add(o.models(), "The model runs in the harness, and its CPU counts as the harness's. It shows how the replicas divide the work. "+
		"They use less CPU on it than on a real server, and its speeds and waits say nothing of a cluster.")
	add(len(o.Replicas) > 1 && s.job != trial.Idle && !o.preloads(s),
		"The steps a second with a core each are not measured: they are those at which the busiest replica would fill its core.")
	add(o.RealPods, "What an executor writes from inside a real pod does not pass the proxy, and is not counted.")
	add(s.form == load.Given && !o.RealPods, fmt.Sprintf("No pod ran: each succeeded, with %q for every output.", o.StepOutput))
	add(s.job == trial.Backlog && !o.Preload, "A step is here one workflow started and suspended.")
	add(o.Preload, "A step is here one suspended workflow. The costs are those of the take-over.")
	add(s.job == trial.Expired, "A step is here one workflow archived and deleted. The database's CPU is not counted.")
	add(o.preloads(s), "The workflows were stored straight in the API server's etcd, as copies of one that the controller had run in each shard.")
	add(s.job == trial.Scheduled, "A step is here one scheduled run. In the floor a plain client creates the workflows, and its writes count.")
	add(s.form == load.Contended, "Each step is one grant of the mutex.")
	add(s.bystander, "Beside locks, the small workflows share a semaphore under a limit on parallelism, and as many workflows as the burst has wait for another.")
	return notes
}

func machine() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model := processorModel(); model != "" {
		text += " of " + model
	}
	return text
}
