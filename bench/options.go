package bench

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/trial"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/install"
)

// Options say what to measure. Start from [Defaults].
type Options struct {
	Scenario string
	// Documents are for the scenario "file": one Workflow, and what it needs.
	Documents []manifest.Document

	// Rows are among floor, oarlock, peer-default and peer-tuned. By default they are all that apply.
	Rows []string
	// Steps is how many steps a workflow has. The rows are repeated for each value. Oarlock's rows are also repeated for
	// each value of Replicas and of Shards.
	Steps, Replicas, Shards []int
	Runs                    int

	Workflows int
	// Rate is how many workflows are submitted each second, or 0 for all at once.
	Rate float64
	// Beside is how many small workflows are submitted each second for as long as the others run.
	Beside float64
	// Preload is for backlog: the workflows are stored in the API server's etcd as copies of a few that the controller has started.
	Preload bool
	// IdleFor is how long idle measures.
	IdleFor time.Duration

	// RealPods has the pods run, from Image. Otherwise each takes StepTime, and its outputs are StepOutput.
	RealPods   bool
	Image      string
	StepTime   time.Duration
	StepOutput string

	// CPU is the share of a core that each controller may use, or 0 for no limit.
	CPU float64
	// CPUReplicas is how many of the controllers CPU applies to, or 0 for all.
	CPUReplicas int
	WatchDelay  time.Duration
	// Freeze is for failover: the leader is frozen for this long, and not killed.
	Freeze time.Duration
	// Patience is the stall timeout: how long an engine may make no progress before its workflows count as stuck.
	Patience time.Duration
	Events   bool
	// Traced repeats each of Oarlock's rows with every span exported.
	Traced bool

	// Peer is the path of Argo's workflow-controller.
	Peer string
	// HelperImage is Oarlock's, and PeerImage holds Argo's executor. They matter only to real pods.
	HelperImage, PeerImage                     string
	ReplicaArgs, ReplicaEnv, PeerArgs, PeerEnv []string

	// Cluster is the user's own, or nil for embedded ones.
	Cluster *rest.Config
	// APIServers are among real and model. The rows are repeated for each. By default there is only the real one.
	APIServers []string
	// FeatureGates is the embedded API server's --feature-gates.
	FeatureGates string
	// BinDir holds Oarlock's programs. By default it is the running one's folder.
	BinDir string
	// ProfileDir, if set, gets CPU profiles.
	ProfileDir string
	// Progress, if set, is told several times a second what is being done, and how far it has come.
	Progress func(stage, detail string)
}

// These limits keep a typing mistake from overloading the machine.
const (
	maxWorkflows = 1_000_000
	maxSteps     = 100_000
	// maxChain keeps a workflow's spec well within what the API server stores.
	maxChain    = 10_000
	maxReplicas = 64
	maxRuns     = 100
	// A rate is in workflows a second.
	minRate, maxRate = 0.001, 10_000
)

var engines = []fleet.Engine{fleet.Floor, fleet.Oarlock, fleet.PeerDefault, fleet.PeerTuned}

// Check says what is wrong with the options, in the words of the command line.
func (o Options) Check() error {
	s, err := find(o.Scenario)
	if err != nil {
		return err
	}
	return errors.Join(o.checkSizes(s), o.checkRows(s), o.checkScenario(s), o.checkJob(s), o.checkServers(s), o.checkSettings())
}

func within[T int | float64](flag string, low, high T, values ...T) error {
	if len(values) == 0 {
		return fmt.Errorf("%s is empty", flag)
	}
	for i, value := range values {
		if value < low || value > high || math.IsNaN(float64(value)) {
			return fmt.Errorf("%s: %v is not from %v to %v", flag, value, low, high)
		}
		if slices.Contains(values[:i], value) {
			return fmt.Errorf("%s: %v is given twice", flag, value)
		}
	}
	return nil
}

// offOrWithin allows 0 too.
func offOrWithin(flag string, low, high, value float64) error {
	if value == 0 {
		return nil
	}
	return within(flag, low, high, value)
}

func (o Options) checkSizes(s scenario) error {
	errs := []error{
		within("--replicas", 1, maxReplicas, o.Replicas...),
		within("--runs", 1, maxRuns, o.Runs),
		within("--shards", 1, math.MaxInt, o.Shards...),
		offOrWithin("--rate", minRate, maxRate, o.Rate),
		offOrWithin("--beside", minRate, maxRate, o.Beside),
		offOrWithin("--cpu", fleet.MinShare, 1, o.CPU),
		within("--cpu-replicas", 0, maxReplicas, o.CPUReplicas),
	}
	if s.job != trial.Idle {
		errs = append(errs, within("--workflows", 1, maxWorkflows, o.Workflows))
	}
	switch {
	case s.form == load.Chain:
		errs = append(errs, within("--steps", 1, maxChain, o.Steps...))
	case s.form == load.FanOut || s.form == load.Contended || s.form == load.Large:
		errs = append(errs, within("--steps", 1, maxSteps, o.Steps...))
	case len(o.Steps) > 0:
		errs = append(errs, fmt.Errorf("--steps does not apply to %s", s.name))
	}
	for _, count := range o.Shards {
		if err := install.CheckShards(count); err != nil {
			errs = append(errs, fmt.Errorf("--shards: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (o Options) checkRows(s scenario) error {
	for i, name := range o.Rows {
		switch engine := fleet.Engine(name); {
		case !slices.Contains(engines, engine):
			return fmt.Errorf("--rows: %q is not among %v", name, engines)
		case slices.Contains(o.Rows[:i], name):
			return fmt.Errorf("--rows: %s is given twice", name)
		case engine.Peer() && o.Peer == "":
			return fmt.Errorf("--rows: %s needs --peer", name)
		case engine == fleet.Floor && !s.floor:
			return fmt.Errorf("--rows: %s has no floor", s.name)
		}
	}
	if o.Peer == "" {
		return nil
	}
	if _, err := exec.LookPath(o.Peer); err != nil {
		return fmt.Errorf("--peer: %w", err)
	}
	return nil
}

func (o Options) checkScenario(s scenario) error {
	switch workflow, _ := splitDocuments(o.Documents); {
	case s.form == load.Given && workflow == nil:
		return errors.New("the scenario file needs a Workflow")
	case s.failover && slices.Contains(o.Replicas, 1):
		return errors.New("--replicas: failover needs 2 or more")
	case s.failover && o.Rate == 0:
		return errors.New("--rate: failover needs one, to have work in flight")
	case !s.failover && o.Freeze != 0:
		return errors.New("--freeze is for failover")
	case s.twoNamespaces && o.Beside == 0:
		return fmt.Errorf("--beside: %s needs a rate for the second namespace", s.name)
	case s.twoNamespaces && o.Cluster != nil:
		return fmt.Errorf("%s needs a controller that sees every namespace, which the harness does not run in your cluster: leave out --kubeconfig", s.name)
	}
	return nil
}

func (o Options) checkJob(s scenario) error {
	switch {
	case s.job == trial.Idle && o.Workflows != 0:
		return errors.New("--workflows does not apply to idle")
	case s.job == trial.Idle && o.IdleFor <= 0:
		return errors.New("--idle-for must be more than 0")
	case s.job != trial.Idle && o.IdleFor != 0:
		return errors.New("--idle-for is for idle")
	case o.Preload && s.job != trial.Backlog:
		return errors.New("--preload is for backlog")
	case s.job != trial.Submitted && s.job != trial.Backlog && (o.Rate != 0 || o.Beside != 0):
		return fmt.Errorf("--rate and --beside do not apply to %s", s.name)
	case o.Preload && o.Rate != 0:
		return errors.New("--rate does not apply with --preload")
	case o.preloads(s) && o.Cluster != nil:
		return fmt.Errorf("this %s stores workflows in the API server's etcd, which the harness does not do in your cluster: leave out --kubeconfig", s.name)
	}
	return nil
}

func (o Options) checkServers(s scenario) error {
	for i, server := range o.APIServers {
		if server != report.RealServer && server != report.ModelServer {
			return fmt.Errorf("--api-server: %q is neither %s nor %s", server, report.RealServer, report.ModelServer)
		}
		if slices.Contains(o.APIServers[:i], server) {
			return fmt.Errorf("--api-server: %s is given twice", server)
		}
	}
	if !o.models() {
		return nil
	}
	if o.Cluster != nil || o.RealPods || o.Peer != "" || s.form == load.Given {
		return errors.New("--api-server: the model serves only Oarlock, in the built-in scenarios, with no --kubeconfig, --peer or real pods")
	}
	if _, err := environment.ModelShards(o.FeatureGates); err != nil {
		return fmt.Errorf("--feature-gates: %w", err)
	}
	return nil
}

func (o Options) models() bool { return slices.Contains(o.APIServers, report.ModelServer) }

func (o Options) preloads(s scenario) bool { return o.Preload || s.job == trial.Expired }

func (o Options) checkSettings() error {
	for _, variable := range slices.Concat(o.ReplicaEnv, o.PeerEnv) {
		if name, _, ok := strings.Cut(variable, "="); !ok || name == "" {
			return fmt.Errorf("variable %q is not NAME=VALUE", variable)
		}
	}
	switch {
	case min(o.StepTime, o.WatchDelay, o.Freeze) < 0:
		return errors.New("--step-time, --watch-delay and --freeze cannot be negative")
	case o.Patience <= 0:
		return errors.New("--stall-timeout must be more than 0")
	case o.RealPods && o.StepTime > 0:
		return errors.New("--step-time is for pods that do not really run: give --step-time 0 with --real-pods")
	case o.CPUReplicas > 0 && o.CPU == 0:
		return errors.New("--cpu-replicas needs --cpu")
	case o.FeatureGates != "" && o.Cluster != nil:
		return errors.New("--feature-gates is for the embedded API server: leave out --kubeconfig")
	case o.Image == "":
		return errors.New("--image is empty")
	}
	return nil
}
