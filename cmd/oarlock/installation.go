package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// installationEvery paces the looks at an installation that is changing.
const installationEvery = 250 * time.Millisecond

var errTimedOut = errors.New("timed out")

// installationFlags are those of the commands that change an installation, and wait for it to follow.
type installationFlags struct {
	cluster clusterFlags
	output  outputFlag
	timeout time.Duration
}

// An installation is the one that such a command works on.
type installation struct {
	config    *rest.Config
	client    *kubeclient.Client
	namespace string
	// out takes the result, and log the progress.
	out, log io.Writer
	json     bool
}

// run registers the flags, and has the command call do.
func (f *installationFlags) run(command *cobra.Command, timeout time.Duration, do func(context.Context, *installation, []string) error) {
	f.cluster.register(command)
	command.Flags().Lookup("namespace").Usage = `the installation's namespace (default "` + install.DefaultNamespace + `")`
	f.output.register(command)
	command.Flags().DurationVar(&f.timeout, "timeout", timeout, "give up waiting after this long, with exit code 3; 0 is never")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		in := &installation{
			namespace: cmp.Or(f.cluster.namespace, install.DefaultNamespace),
			out:       command.OutOrStdout(), log: command.ErrOrStderr(), json: f.output.json,
		}
		if in.config, _, err = f.cluster.load(); err != nil {
			return err
		}
		in.config.QPS = -1 // Each wait sets its own pace.
		if in.client, err = kubeclient.New(in.config, nil); err != nil {
			return badInput(err)
		}
		ctx := command.Context()
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, errTimedOut)
			defer cancel()
		}
		if err = do(ctx, in, args); err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
			return &exitError{code: exitTimeout, cause: fmt.Errorf("not done after %s. What was ordered stands: run the command again to go on", f.timeout)}
		}
		return err
	}
}

// awaitOwners waits until a condition holds of every shard's owner, and returns them.
func (in *installation) awaitOwners(ctx context.Context, holds func(install.Owner) bool) (owners []install.Owner, _ error) {
	err := wait.PollUntilContextCancel(ctx, installationEvery, true, func(ctx context.Context) (_ bool, err error) {
		owners, err = install.Owners(ctx, in.client, in.namespace)
		for _, owner := range owners {
			if !holds(owner) {
				return false, nil
			}
		}
		return err == nil, err
	})
	return owners, err
}

// conclude prints a result: the value for -o json, and otherwise the sentence.
func (in *installation) conclude(value any, format string, args ...any) error {
	if in.json {
		return printJSON(in.out, value)
	}
	_, err := fmt.Fprintf(in.out, format+"\n", args...)
	return err
}

// mustWork refuses orders that no replica would follow.
func mustWork(orders *install.DesiredState) error {
	if orders.Release != install.Working {
		return badInput(errors.New("the installation is released, or being released: `oarlock release --undo` comes first"))
	}
	return nil
}
