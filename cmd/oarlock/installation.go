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
	"oarlock.dev/oarlock/internal/locate"
)

// pollInterval is how often a command checks whether the installation has followed a change.
const pollInterval = 250 * time.Millisecond

var errTimedOut = errors.New("timed out")

// installationFlags are the flags of the commands that change an installation's desired state, and wait for the replicas to
// reach it.
type installationFlags struct {
	cluster  clusterFlags
	settings settingsFlags
	output   outputFlag
	timeout  time.Duration
	// cleansUp says that the command also works on what an uninstall has left, and must not pass that over for another installation.
	cleansUp bool
	// gone says that the installation no longer exists, so that any which could be found is another.
	gone bool
}

// An installation is the one that such a command works on.
type installation struct {
	config *rest.Config
	client *kubeclient.Client
	// namespace is the installation's, and home the context's.
	namespace, home string
	// out takes the result, and log the progress.
	out, log io.Writer
	json     bool
}

// bind registers the flags, and makes the command call do when it runs.
func (f *installationFlags) bind(command *cobra.Command, timeout time.Duration, do func(context.Context, *installation, []string) error) {
	f.cluster.register(command)
	command.Flags().Lookup("namespace").Usage = olderNameUsage
	f.settings.registerInstallation(command)
	f.output.register(command)
	command.Flags().DurationVar(&f.timeout, "timeout", timeout, "give up waiting after this long, with exit code 3; 0 is never")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		in := &installation{out: command.OutOrStdout(), log: command.ErrOrStderr(), json: f.output.json}
		if in.config, in.home, err = f.cluster.load(); err != nil {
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
		if in.namespace, err = f.find(ctx, in); err != nil {
			return err
		}
		if err = do(ctx, in, args); err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
			err = fmt.Errorf("not done after %s. The change is still in effect: run the command again to go on", f.timeout)
			return &exitError{code: exitTimeout, cause: err}
		}
		return err
	}
}

// find returns the installation's namespace.
func (f *installationFlags) find(ctx context.Context, in *installation) (string, error) {
	named, err := f.settings.named(&f.cluster)
	if err != nil || f.gone {
		return cmp.Or(named, install.DefaultNamespace), err
	}
	if left := cmp.Or(named, install.DefaultNamespace); f.cleansUp && hasLeases(ctx, in.client, left) {
		return left, nil
	}
	locator := &locate.Locator{Client: in.client, Workflows: named, Home: in.home}
	if named == "" {
		return soleInstallation(ctx, locator, in.log)
	}
	// Whoever gives the namespace of some workflows may expect only those to be affected, so that is not followed.
	if f.settings.installation == "" && onlyHasWorkflows(ctx, in.client, named) {
		if found, _ := locator.Installation(ctx); found.Found {
			return "", badInput(fmt.Errorf("namespace %s has no installation of Oarlock, and this command changes a whole one. "+
				"For the one that runs its workflows, give --oarlock-namespace %s in place of -n", named, found.Namespace))
		}
	}
	return named, nil
}

// hasLeases reports whether replicas have ever owned shards in a namespace.
func hasLeases(ctx context.Context, client *kubeclient.Client, namespace string) bool {
	scope, err := install.LastScope(ctx, client, namespace)
	return err == nil && scope.Shards > 0
}

// awaitOwners waits until a condition holds of every shard's owner, and returns them.
func (in *installation) awaitOwners(ctx context.Context, holds func(install.Owner) bool) (owners []install.Owner, _ error) {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (_ bool, err error) {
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

// refuseIfHandedBack refuses a change that no replica would act on, because the workflows are being handed back to Argo.
func refuseIfHandedBack(desired *install.DesiredState) error {
	if desired.Release != install.Working {
		return badInput(errors.New("the installation is released, or being released: `oarlock release --undo` comes first"))
	}
	return nil
}
