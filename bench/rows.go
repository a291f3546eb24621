package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/bench/internal/trial"
	"oarlock.dev/oarlock/internal/install"
)

// besideSteps is the length of a small workflow.
const besideSteps = 3

func (o Options) engines(s scenario) (chosen []fleet.Engine) {
	for _, e := range engines {
		applies := e == fleet.Oarlock || e == fleet.Floor && s.floor || e.Peer() && o.Peer != ""
		if slices.Contains(o.Rows, string(e)) || len(o.Rows) == 0 && applies {
			chosen = append(chosen, e)
		}
	}
	return chosen
}

// rows returns every row to be measured, with no runs yet. A name holds only what sets its row apart.
func (o Options) rows(s scenario) (rows []*report.Row) {
	servers := o.APIServers
	if len(servers) == 0 {
		servers = []string{report.RealServer}
	}
	for _, server := range servers {
		for _, row := range o.rowsOfOneServer(s) {
			// A figure from the model is never shown without saying so.
			if row.APIServer = server; server == report.ModelServer {
				row.Name = row.Engine + " model" + strings.TrimPrefix(row.Name, row.Engine)
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (o Options) rowsOfOneServer(s scenario) (rows []*report.Row) {
	sizes := o.Steps
	if len(sizes) == 0 {
		sizes = []int{0}
	}
	for _, steps := range sizes {
		size := tag(" steps=", steps, sizes)
		for _, e := range o.engines(s) {
			if e != fleet.Oarlock {
				rows = append(rows, &report.Row{Name: string(e) + size, Engine: string(e), Replicas: o.otherReplicas(s, e), WorkflowSteps: steps})
				continue
			}
			for _, shards := range o.Shards {
				for _, replicas := range o.Replicas {
					name := string(e) + size + tag(" shards=", shards, o.Shards) + tag(report.ReplicasTag, replicas, o.Replicas)
					rows = append(rows,
						o.withTraced(&report.Row{Name: name, Engine: string(e), Replicas: replicas, Shards: shards, WorkflowSteps: steps})...)
				}
			}
		}
	}
	for _, row := range rows {
		if again := *row; s.bystander && row.Engine == string(fleet.Oarlock) {
			again.Name, again.Locks = row.Name+" beside locks", true
			rows = append(rows, &again)
		}
	}
	return rows
}

func tag(name string, value int, among []int) string {
	if len(among) == 1 {
		return ""
	}
	return fmt.Sprint(name, value)
}

// otherReplicas gives the peer standby replicas only in scenarios that lose a leader, because otherwise they do nothing. The
// floor of scheduled workflows has Oarlock's replicas, to run what the plain client creates.
func (o Options) otherReplicas(s scenario, e fleet.Engine) int {
	switch {
	case e == fleet.Floor && s.job != trial.Scheduled:
		return 0
	case e == fleet.Floor || s.failover || s.job == trial.Backlog:
		return o.Replicas[0]
	}
	return 1
}

// ratios compares each of Oarlock's rows with the peer's on the same work, with a floor that has as many replicas, and with
// the first of its own that differs from it in one way alone.
func ratios(rows []*report.Row) []report.Ratio {
	all := []report.Ratio{}
	for i, row := range rows {
		if row.Engine != string(fleet.Oarlock) {
			continue
		}
		compared := map[[6]bool]bool{}
		for j, other := range rows {
			same := [6]bool{
				row.WorkflowSteps == other.WorkflowSteps, row.Shards == other.Shards,
				row.Replicas == other.Replicas, row.Locks == other.Locks, row.Traced == other.Traced, row.APIServer == other.APIServer,
			}
			oneApart := len(slices.DeleteFunc(slices.Clone(same[:]), func(equal bool) bool { return equal })) == 1
			switch {
			case fleet.Engine(other.Engine).Peer() && same[0]:
			case other.Engine == string(fleet.Floor) && other.Replicas == row.Replicas && other.APIServer == row.APIServer:
			case other.Engine == row.Engine && j < i && oneApart && !compared[same]:
				compared[same] = true
			default:
				continue
			}
			all = append(all, report.Compare(row, other))
		}
	}
	return all
}

// plan describes one run of a row.
func (o Options) plan(s scenario, row *report.Row) trial.Plan {
	workflow, objects := splitDocuments(o.Documents)
	p := trial.Plan{
		Environment: environment.Options{
			Remote: o.Cluster, BinDir: o.BinDir, RealPods: o.RealPods, Events: o.Events, NamespaceCount: 1, Shards: cmp.Or(row.Shards, o.Shards[0]),
			Archive: s.job == trial.Expired, FeatureGates: o.FeatureGates, Model: row.APIServer == report.ModelServer,
		},
		Job: s.job, Preload: o.preloads(s), IdleFor: o.IdleFor,
		Fleet: fleet.Options{Engine: fleet.Engine(row.Engine), Replicas: row.Replicas,
			HelperImage: o.HelperImage, Args: o.ReplicaArgs, Env: o.ReplicaEnv},
		Main: load.Stream{
			Shape: load.Shape{Form: s.form, Steps: row.WorkflowSteps, Image: o.Image, Collected: s.collected, Expires: s.job == trial.Expired,
				Workflow: workflow},
			Count: o.Workflows, Rate: o.Rate,
		},
		Beside:  load.Stream{Shape: load.Shape{Steps: besideSteps, Image: o.Image, Collected: s.collected}, Group: track.Beside, Rate: o.Beside},
		Objects: objects, StepTime: o.StepTime, StepOutput: o.StepOutput,
		CPUShare: o.CPU, Limited: cmp.Or(o.CPUReplicas, row.Replicas),
		WatchDelay: o.WatchDelay, Failover: s.failover, Freeze: o.Freeze, StallTimeout: o.Patience, Linger: linger(o.Documents),
	}
	if o.Beside > 0 {
		p.Beside.Count = maxWorkflows
	}
	if s.job == trial.Scheduled && p.Fleet.Engine == fleet.Floor {
		p.Fleet.Engine, p.PlainClient = fleet.Oarlock, true
	}
	if row.Locks {
		p.Queued = o.Workflows
	}
	if s.twoNamespaces {
		p.Environment.NamespaceCount = 2
	}
	switch {
	case p.Fleet.Engine.Peer():
		p.Fleet.Program, p.Fleet.HelperImage, p.Fleet.Args, p.Fleet.Env = o.Peer, o.PeerImage, o.PeerArgs, o.PeerEnv
	case o.ProfileDir != "":
		p.Fleet.Args = append([]string{"--pprof"}, o.ReplicaArgs...)
	}
	if o.Cluster != nil {
		p.Fleet.HelperImage = cmp.Or(p.Fleet.HelperImage, install.Image)
	}
	return p
}
