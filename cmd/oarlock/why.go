package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/shard"
)

// ownedExplanation adds the replica that holds the workflow's shard.
type ownedExplanation struct {
	controller.Explanation
	// Replica is empty if the shard has no owner, and absent if the caller may not read who has.
	Replica *string `json:"replica,omitempty"`
	// Argo says that the workflow is Argo's to run, and so has no shard.
	Argo bool `json:"argo,omitempty"`
	// Elsewhere says that its namespace or instance ID is not the installation's.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// explainedSchedule can be told from a workflow in the same list.
type explainedSchedule struct {
	Kind string `json:"kind"`
	controller.Schedule
}

// defaultStuck is how long a wait must have lasted for a plain --stuck.
const defaultStuck = time.Minute

// cronKinds are the words before the slash that name a CronWorkflow, as kubectl and argo know them.
var cronKinds = []string{"cronworkflow", "cronworkflows", "cronworkflow.argoproj.io", "cronwf", "cwf", "cron"}

type whyFlags struct {
	find       findFlags
	output     outputFlag
	everywhere bool
	stuckFor   time.Duration
	stuck      bool
}

func newWhyCommand() *cobra.Command {
	var flags whyFlags
	command := &cobra.Command{
		Use:   "why [[NAMESPACE/]WORKFLOW | @latest | cronworkflow/NAME]",
		Short: "Say why a workflow failed, was slow or waits, or why a CronWorkflow did not run",
		Example: `  oarlock why                        every unfinished workflow
  oarlock why team/nightly-8x2kq     one workflow, even if it has ended or is archived
  oarlock why cronworkflow/nightly   a schedule
  oarlock why --stuck -A             all that needs someone`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			flags.stuck = command.Flags().Changed("stuck")
			return flags.run(command, strings.Join(args, ""))
		},
	}
	flags.find.register(command)
	flags.output.register(command)
	command.Flags().BoolVarP(&flags.everywhere, "all-namespaces", "A", false, "look in every namespace")
	command.Flags().DurationVar(&flags.stuckFor, "stuck", 0, "only deadlocks, broken schedules, and faults that have lasted for this `duration`")
	command.Flags().Lookup("stuck").NoOptDefVal = defaultStuck.String()
	return command
}

func (f *whyFlags) run(command *cobra.Command, arg string) error {
	ctx := command.Context()
	switch _, err := time.ParseDuration(arg); {
	case f.stuck && err == nil:
		return badInput(fmt.Errorf("--stuck takes its duration after an equals sign: write --stuck=%s", arg))
	case f.stuck && arg != "":
		return badInput(errors.New("--stuck looks for workflows, and takes no name"))
	case f.stuckFor < 0:
		return badInput(errors.New("--stuck: the duration must not be negative"))
	case f.everywhere && arg != "":
		return badInput(errors.New("-A is for all workflows; for one, write NAMESPACE/NAME"))
	}
	finder, err := f.find.open(command)
	if err != nil {
		return err
	}
	defer finder.Close()
	var found []*controller.Found
	var schedules []controller.Schedule
	if arg != "" {
		found, schedules, err = finder.named(ctx, arg)
	} else {
		found, schedules, err = f.search(command, finder)
	}
	if err != nil {
		return err
	}
	if len(found) == 0 && arg == "" && !f.everywhere && finder.lacksNamespace(ctx) {
		warn(command, "there is no namespace "+finder.namespace)
	}
	explanations, err := controller.ExplainFound(ctx, finder.Finder, found)
	if err != nil {
		return err
	}
	if f.stuck {
		explanations = slices.DeleteFunc(explanations, func(e controller.Explanation) bool { return !e.Stuck(time.Now().Add(-f.stuckFor)) })
	}
	owned := withOwners(ctx, finder.locator.Client, finder.installation(ctx), explanations)
	return f.print(command.OutOrStdout(), owned, schedules)
}

// search returns what the flags select.
func (f *whyFlags) search(command *cobra.Command, finder *finder) ([]*controller.Found, []controller.Schedule, error) {
	ctx, namespace := command.Context(), finder.namespace
	if f.everywhere {
		namespace = ""
	}
	found, err := finder.Many(ctx, namespace, finder.selector, f.stuck || finder.selector == "")
	if err != nil || !f.stuck {
		return found, nil, err
	}
	schedules, err := finder.schedules(ctx, namespace, "")
	if apierrors.IsForbidden(err) {
		warn(command, "you may not list CronWorkflows, so broken schedules are left out")
		err = nil
	}
	return found, slices.DeleteFunc(schedules, func(s controller.Schedule) bool { return !s.Broken }), err
}

// named returns the workflow that an argument names, or else the CronWorkflow.
func (f *finder) named(ctx context.Context, arg string) ([]*controller.Found, []controller.Schedule, error) {
	kind, rest, _ := strings.Cut(arg, "/")
	isCron := rest != "" && slices.Contains(cronKinds, strings.ToLower(kind))
	if isCron {
		namespace, name, err := f.split(rest)
		if err != nil {
			return nil, nil, err
		}
		schedules, err := f.schedules(ctx, namespace, name)
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return nil, schedules, err
		}
		// A namespace may have such a name too.
		if found, err := f.one(ctx, arg); err == nil {
			return []*controller.Found{found}, nil, nil
		}
		if apierrors.IsNotFound(err) {
			err = badInput(fmt.Errorf("namespace %s has no CronWorkflow %q", namespace, name))
		}
		return nil, nil, err
	}
	found, err := f.one(ctx, arg)
	if namespace, name, _ := f.split(arg); apierrors.IsNotFound(err) && name != "@latest" {
		if schedules, err := f.schedules(ctx, namespace, name); err == nil {
			return nil, schedules, nil
		}
	}
	return []*controller.Found{found}, nil, err
}

// lacksNamespace reports whether the namespace is known not to exist. A list in such a one is empty, and no error.
func (f *finder) lacksNamespace(ctx context.Context) bool {
	_, err := f.locator.Client.Namespaces().Get(ctx, f.namespace, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

func (f *finder) schedules(ctx context.Context, namespace, name string) ([]controller.Schedule, error) {
	return controller.ExplainSchedules(ctx, f.config, controller.ScheduleOptions{
		Namespace: namespace, Name: name, Selector: f.selector, Installation: f.installation(ctx),
	})
}

// withOwners adds what the installation in a namespace says of each workflow. It leaves out what it cannot read, because a
// workflow's user often has no permissions there.
func withOwners(ctx context.Context, client *kubeclient.Client, namespace string, explanations []controller.Explanation) []ownedExplanation {
	owners, _ := install.Owners(ctx, client, namespace)
	scope, _ := install.LastScope(ctx, client, namespace)
	moves, owned := readMoves(ctx, client, namespace), make([]ownedExplanation, len(explanations))
	for i, e := range explanations {
		owned[i].Explanation = e
		if out := scope.Excludes(namespace, e.Namespace, e.InstanceID); out != nil {
			owned[i].leaveOut(*out)
			continue
		}
		if len(owners) > 0 {
			owner := owners[shard.Of(e.UID, len(owners))]
			owned[i].Shard, owned[i].Replica = strconv.Itoa(owner.Shard), &owner.Replica
		}
		moves.addTo(&owned[i])
	}
	return owned
}

// leaveOut says that the workflow is another controller's to move on, if there is one.
func (e *ownedExplanation) leaveOut(why install.Exclusion) {
	e.Elsewhere = true
	for i, w := range e.Waits {
		if w.Kind == "owner" && e.Phase == "" {
			e.Waits[i].Cause, e.Waits[i].Until = "no controller has taken it up: "+why.Cause, why.Until
		}
	}
}

func (e ownedExplanation) owner() string {
	switch {
	case e.Archived:
		return "from the archive"
	case e.Phase.Finished() && len(e.Waits) == 0:
		return ""
	case e.Argo:
		return "under Argo's controller"
	case e.Elsewhere && e.LastWriter == "":
		return "outside this installation"
	case e.Replica != nil && *e.Replica != "":
		return fmt.Sprintf("on %s, shard %s", *e.Replica, e.Shard)
	case e.Replica != nil:
		return fmt.Sprintf("on shard %s, which has no owner", e.Shard)
	case e.Shard != "":
		return fmt.Sprintf("on shard %s, last written by %s", e.Shard, e.LastWriter)
	}
	return "on no shard yet"
}

func (f *whyFlags) print(out io.Writer, workflows []ownedExplanation, schedules []controller.Schedule) error {
	theme, now := view.NewTheme(lipgloss.NewRenderer(out)), time.Now()
	entries, paragraphs := []any{}, []string(nil)
	for _, e := range workflows {
		entries, paragraphs = append(entries, e), append(paragraphs, strings.Join(theme.Why(e.Explanation, e.owner(), now), "\n"))
	}
	for _, s := range schedules {
		entries = append(entries, explainedSchedule{"CronWorkflow", s})
		paragraphs = append(paragraphs, strings.Join(theme.Schedule(s, now), "\n"))
	}
	switch {
	case f.output.json:
		return printJSON(out, entries)
	case f.stuck:
		return printParagraphs(out, paragraphs, "Nothing is stuck.")
	case f.find.selector != "":
		return printParagraphs(out, paragraphs, "No workflow has those labels.")
	}
	return printParagraphs(out, paragraphs, "No workflow is waiting.")
}
