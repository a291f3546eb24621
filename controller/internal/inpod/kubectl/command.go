package kubectl

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // A kubeconfig may name the OIDC provider.
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	"k8s.io/kubectl/pkg/cmd/apply"
	"k8s.io/kubectl/pkg/cmd/create"
	"k8s.io/kubectl/pkg/cmd/delete"
	"k8s.io/kubectl/pkg/cmd/get"
	"k8s.io/kubectl/pkg/cmd/patch"
	"k8s.io/kubectl/pkg/cmd/replace"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/kubectl/pkg/kuberc"

	_ "oarlock.dev/oarlock/controller/internal/inpod/kubectl/english" // For a quicker start.
)

// These are kubectl's own limits on discovery requests.
const (
	discoveryBurst = 300
	discoveryQPS   = 50
)

// command is kubectl with only the six actions, good for one run.
type command struct {
	root        *cobra.Command
	flags       *genericclioptions.ConfigFlags
	preferences kuberc.PreferencesHandler
	factory     cmdutil.Factory
	warnings    rest.WarningHandler
	out         bytes.Buffer
	// action is the subcommand that ran, and names are its arguments other than flags.
	action *cobra.Command
	names  []string
}

func newCommand(ctx context.Context, s Step) *command {
	c := &command{
		root: &cobra.Command{Use: "kubectl", SilenceUsage: true, SilenceErrors: true},
		flags: genericclioptions.NewConfigFlags(true).WithDeprecatedPasswordFlag().
			WithDiscoveryBurst(discoveryBurst).WithDiscoveryQPS(discoveryQPS),
		preferences: kuberc.NewPreferences(),
	}
	c.flags.CacheDir = new(filepath.Join(s.Dir, "cache"))
	versionFlags := cmdutil.NewMatchVersionFlags(c.flags)
	c.factory = cmdutil.NewFactory(versionFlags)

	global := c.root.PersistentFlags()
	c.flags.AddFlags(global)
	versionFlags.AddFlags(global)
	c.preferences.AddFlags(global)
	addLogFlags(global)
	warningsAsErrors := global.Bool("warnings-as-errors", false, "")

	streams := genericiooptions.IOStreams{In: strings.NewReader(""), Out: &c.out, ErrOut: s.Log}
	c.root.AddCommand(
		get.NewCmdGet("kubectl", c.factory, streams), create.NewCmdCreate(c.factory, streams),
		apply.NewCmdApply("kubectl", c.factory, streams), delete.NewCmdDelete(c.factory, streams),
		replace.NewCmdReplace(c.factory, streams), patch.NewCmdPatch(c.factory, streams),
	)
	c.root.SetGlobalNormalizationFunc(normalizeFlag)
	c.root.SetOut(s.Log)
	c.root.SetErr(s.Log)

	warnings := rest.NewWarningWriter(s.Log, rest.WarningWriterOptions{Deduplicate: true})
	c.warnings = warnings
	target := &cluster{flags: c.flags, retrier: &retrier{stop: ctx, creator: s.PodUID}}
	c.flags.WrapConfigFn = target.configure
	c.root.PersistentPreRunE = func(action *cobra.Command, names []string) error {
		c.action, c.names = action, names
		return target.choose()
	}
	c.root.PersistentPostRunE = func(*cobra.Command, []string) error {
		if count := warnings.WarningCount(); *warningsAsErrors && count > 0 {
			return fmt.Errorf("%d warning(s) received", count)
		}
		return nil
	}
	return c
}

// addLogFlags adds -v and klog's other flags. Three more are accepted and have no effect, since the log is not
// buffered, and nothing would collect a profile.
func addLogFlags(flags *pflag.FlagSet) {
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	flags.AddGoFlagSet(&logging)
	for _, name := range []string{"log-flush-frequency", "profile", "profile-output"} {
		flags.String(name, "", "")
	}
}

// normalizeFlag takes underscores for dashes, as kubectl does, and the one old name that Argo 3.4 and 3.5 need.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	if name == "prune-whitelist" {
		return "prune-allowlist"
	}
	return pflag.NormalizedName(name)
}

// exit is the message with which kubectl would have ended the process.
type exit string

func (c *command) execute(args []string) (err error) {
	cmdutil.BehaviorOnFatal(func(message string, _ int) { panic(exit(message)) })
	defer func() {
		switch r := recover().(type) {
		case nil:
		case exit:
			err = errors.New(strings.TrimSpace(string(r)))
		default:
			panic(r)
		}
	}()
	os.Args = append([]string{"kubectl"}, args...) // --record reads them there.
	rest.SetDefaultWarningHandler(c.warnings)
	// klog has applied -v by the time that it calls this logger.
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(c.root.ErrOrStderr()), textlogger.Verbosity(math.MaxInt32))))
	if _, err := c.preferences.Apply(c.root, c.flags, os.Args, c.root.ErrOrStderr()); err != nil {
		return err
	}
	c.root.SetArgs(args)
	return c.root.Execute()
}
