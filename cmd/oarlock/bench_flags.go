package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"oarlock.dev/oarlock/bench"
)

type benchFlags struct {
	cluster    clusterFlags
	output     outputFlag
	html       string
	parameters []string
	// given holds the other flags. Each scenario has its own defaults, and which scenario runs is known only after parsing.
	given bench.Options
}

func (f *benchFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	burst, _ := bench.Defaults("burst") // That one exists.
	f.given = bench.Options{
		Shards: burst.Shards, Runs: burst.Runs, Patience: burst.Patience,
		Image: burst.Image, PeerImage: burst.PeerImage, StepOutput: burst.StepOutput,
	}
	bindBenchOptions(flags, &f.given)
	flags.StringArrayVarP(&f.parameters, "parameter", "p", nil, "set a parameter of your own workflow, as `NAME=VALUE`")
	flags.StringVar(&f.html, "html", "", "also write a self-contained report with plots to this `file`")
	f.output.register(command)
	f.cluster.register(command)
	flags.Lookup("namespace").Hidden = true
}

func bindBenchOptions(flags *pflag.FlagSet, o *bench.Options) {
	flags.StringVar(&o.Peer, "peer", o.Peer, "Argo's workflow-controller `binary`, to run on the same work, by default and tuned")
	flags.StringSliceVar(&o.Rows, "rows", o.Rows,
		"the `rows` to measure, among floor, oarlock, peer-default and peer-tuned (default all that apply)")
	flags.IntVar(&o.Runs, "runs", o.Runs, "measure each row this many times, and give medians")

	flags.IntVar(&o.Workflows, "workflows", o.Workflows, "how many workflows to submit")
	flags.IntSliceVar(&o.Steps, "steps", o.Steps, "how many steps a workflow has; several `numbers` give rows of their own")
	flags.Float64Var(&o.Rate, "rate", o.Rate, "how many workflows to submit each second, or 0 for all at once")
	flags.Float64Var(&o.Beside, "beside", o.Beside, "also submit this many small workflows each second, and report their waits")
	flags.BoolVar(&o.Preload, "preload", o.Preload, "in backlog, store the workflows straight in the API server's etcd, which is much faster")
	flags.DurationVar(&o.IdleFor, "idle-for", o.IdleFor, "in idle, how long to measure")
	flags.IntSliceVar(&o.Replicas, "replicas", o.Replicas, "how many replicas Oarlock has; several `numbers` give rows of their own")
	flags.IntSliceVar(&o.Shards, "shards", o.Shards, "how many shards Oarlock has; several `numbers` give rows of their own")

	flags.Float64Var(&o.CPU, "cpu", o.CPU, "hold each controller to this share of a core, in a cgroup; 0 is no limit")
	flags.IntVar(&o.CPUReplicas, "cpu-replicas", o.CPUReplicas, "apply --cpu to only this many of the controllers; 0 is all")
	flags.DurationVar(&o.WatchDelay, "watch-delay", o.WatchDelay, "deliver every watch event to the controllers this late")
	flags.DurationVar(&o.Freeze, "freeze", o.Freeze, "in failover, freeze the leader for this long instead of killing it")
	flags.DurationVar(&o.Patience, "stall-timeout", o.Patience, "count workflows as stuck after this long without progress")
	addDeprecatedName(flags, "patience", "stall-timeout")
	flags.BoolVar(&o.Events, "events", o.Events, "leave node and workflow Events on")
	flags.StringSliceVar(&o.APIServers, "api-server", o.APIServers,
		"the API `servers` to measure with: real, or a model that makes the replicas the limit; both give rows of their own (default real)")
	flags.StringVar(&o.FeatureGates, "feature-gates", o.FeatureGates,
		"the embedded API server's feature `gates`, such as ShardedListAndWatch=true")
	flags.BoolVar(&o.Traced, "traced", o.Traced, "repeat each of Oarlock's rows with everything traced, to a collector of the harness's own")

	flags.DurationVar(&o.StepTime, "step-time", o.StepTime, "how long a pod that does not really run takes")
	flags.StringVar(&o.StepOutput, "step-output", o.StepOutput, "the `value` of every output of a pod that does not really run")
	flags.BoolVar(&o.RealPods, "real-pods", o.RealPods, "really run the pods, on the embedded node or your cluster's")
	flags.StringVar(&o.Image, "image", o.Image, "the `image` of the scenarios' steps, whose command is true")
	flags.StringVar(&o.HelperImage, "helper-image", o.HelperImage, "Oarlock's helper `image`, for real pods in your cluster")
	flags.StringVar(&o.PeerImage, "peer-image", o.PeerImage, "the `image` of Argo's executor, for real pods")

	flags.StringArrayVar(&o.ReplicaArgs, "replica-arg", o.ReplicaArgs, "one more `argument` for each replica")
	flags.StringArrayVar(&o.ReplicaEnv, "replica-env", o.ReplicaEnv, "one more variable for each replica, as `NAME=VALUE`")
	flags.StringArrayVar(&o.PeerArgs, "peer-arg", o.PeerArgs, "one more `argument` for the peer")
	flags.StringArrayVar(&o.PeerEnv, "peer-env", o.PeerEnv, "one more variable for the peer, as `NAME=VALUE`")
	flags.StringVar(&o.ProfileDir, "profile-dir", o.ProfileDir, "save CPU profiles of the API server, the replicas and the harness in this `folder`")
}

// overrideBenchOptions replaces a scenario's defaults with the flags that the user gave.
func overrideBenchOptions(given *pflag.FlagSet, o *bench.Options) {
	targets := pflag.NewFlagSet("", pflag.ContinueOnError)
	bindBenchOptions(targets, o)
	given.Visit(func(flag *pflag.Flag) {
		target := targets.Lookup(flag.Name)
		if target == nil {
			return
		}
		// Neither can fail, as the values have been parsed once.
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			_ = target.Value.(pflag.SliceValue).Replace(list.GetSlice())
		} else {
			_ = target.Value.Set(flag.Value.String())
		}
	})
}
