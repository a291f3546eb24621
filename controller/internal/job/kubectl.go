package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// The actions of a Resource.
const (
	Get     = "get"
	Create  = "create"
	Apply   = "apply"
	Delete  = "delete"
	Replace = "replace"
	Patch   = "patch"
)

var (
	actions    = []string{Get, Create, Apply, Delete, Replace, Patch}
	patchTypes = map[string]types.PatchType{
		"": types.StrategicMergePatchType, "strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType,
	}
	validations = map[string]string{
		"true": metav1.FieldValidationStrict, "strict": metav1.FieldValidationStrict, "warn": metav1.FieldValidationWarn,
		"false": metav1.FieldValidationIgnore, "ignore": metav1.FieldValidationIgnore,
	}
	cascades = map[string]metav1.DeletionPropagation{
		"background": metav1.DeletePropagationBackground, "true": metav1.DeletePropagationBackground,
		"foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan, "false": metav1.DeletePropagationOrphan,
	}
	dryRuns = map[string]bool{"none": false, "server": true}
)

// Command is a Resource's flags and conditions, understood.
type Command struct {
	// Targets are the objects that the flags name, in the place of a manifest's.
	Targets                             []Target
	Namespace, Selector, FieldSelector  string
	Subresource, FieldManager           string
	All, AllNamespaces, IgnoreNotFound  bool
	Wait, Force, ServerSide, TakeFields bool
	DryRun                              bool
	Timeout                             time.Duration
	// GracePeriod is negative for the object's own.
	GracePeriod      int64
	Validation       string
	Cascade          metav1.DeletionPropagation
	PatchType        types.PatchType
	Success, Failure labels.Requirements
}

// Target is a type as kubectl spells it, such as sts or jobs.batch, and perhaps a name.
type Target struct{ Type, Name string }

// CheckAction refuses an action that there is not.
func (r *Resource) CheckAction() error {
	if !slices.Contains(actions, r.Action) {
		return fmt.Errorf("action must be one of: %s", strings.Join(actions, ", "))
	}
	return nil
}

// Command reads the flags of kubectl that Oarlock carries out, and refuses any other by name.
func (r *Resource) Command() (*Command, error) {
	c := &Command{}
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.StringVarP(&c.Namespace, "namespace", "n", "", "")
	flags.StringVarP(&c.Selector, "selector", "l", "", "")
	flags.StringVar(&c.FieldSelector, "field-selector", "", "")
	flags.StringVar(&c.Subresource, "subresource", "", "")
	flags.StringVar(&c.FieldManager, "field-manager", "kubectl", "")
	flags.BoolVar(&c.All, "all", false, "")
	flags.BoolVarP(&c.AllNamespaces, "all-namespaces", "A", false, "")
	flags.BoolVar(&c.IgnoreNotFound, "ignore-not-found", r.Action == Delete, "")
	flags.BoolVar(&c.Wait, "wait", true, "")
	flags.BoolVar(&c.Force, "force", false, "")
	flags.BoolVar(&c.ServerSide, "server-side", false, "")
	flags.BoolVar(&c.TakeFields, "force-conflicts", false, "")
	flags.DurationVar(&c.Timeout, "timeout", 0, "")
	flags.Int64Var(&c.GracePeriod, "grace-period", -1, "")
	now, overwrite := flags.Bool("now", false, ""), flags.Bool("overwrite", true, "")
	validate, cascade, dryRun := flags.String("validate", "strict", ""), flags.String("cascade", "background", ""), flags.String("dry-run", "none", "")
	patchType := flags.String("type", r.MergeStrategy, "")
	flags.Lookup("validate").NoOptDefVal, flags.Lookup("cascade").NoOptDefVal, flags.Lookup("dry-run").NoOptDefVal = "strict", "background", "client"
	// These change only what kubectl prints, or a record that server-side apply does without.
	flags.StringP("output", "o", "", "")
	flags.IntP("v", "v", 0, "")
	flags.Bool("save-config", false, "")
	if err := flags.Parse(r.Flags); err != nil {
		return nil, fmt.Errorf("flags: %w; docs/call-outs.md lists those of kubectl's that Oarlock carries out", err)
	}
	c.TakeFields = c.TakeFields || !c.ServerSide && *overwrite
	switch {
	case *now, c.GracePeriod == 0 && !c.Force:
		c.GracePeriod = 1
	case c.Force && c.GracePeriod < 0:
		c.GracePeriod = 0
	}
	return c, errors.Join(
		r.CheckAction(), c.setTargets(flags.Args()),
		choose(&c.Validation, validations, *validate, "--validate"), choose(&c.Cascade, cascades, *cascade, "--cascade"),
		choose(&c.DryRun, dryRuns, *dryRun, "--dry-run"), choose(&c.PatchType, patchTypes, *patchType, "mergeStrategy"),
		setCondition(&c.Success, r.SuccessCondition, "success"), setCondition(&c.Failure, r.FailureCondition, "failure"),
	)
}

func choose[T any](into *T, choices map[string]T, word, what string) error {
	var known bool
	if *into, known = choices[word]; !known {
		return fmt.Errorf("%s cannot be %.100q", what, word)
	}
	return nil
}

func setCondition(into *labels.Requirements, text, which string) (err error) {
	if *into, err = labels.ParseToRequirements(text); err != nil {
		return fmt.Errorf("%s condition '%.200s' failed to parse: %w", which, text, err)
	}
	return nil
}

// setTargets reads TYPE[,TYPE...] [NAME...], or TYPE/NAME...
func (c *Command) setTargets(args []string) error {
	if len(args) == 0 {
		return nil
	}
	if strings.Contains(args[0], "/") {
		for _, arg := range args {
			kind, name, _ := strings.Cut(arg, "/")
			if kind == "" || name == "" {
				return fmt.Errorf("flags: %.200q is not of the form TYPE/NAME, as the first is", arg)
			}
			c.Targets = append(c.Targets, Target{kind, name})
		}
		return nil
	}
	for kind := range strings.SplitSeq(args[0], ",") {
		if len(args) == 1 {
			c.Targets = append(c.Targets, Target{Type: kind})
		}
		for _, name := range args[1:] {
			if name == "" {
				return errors.New("flags: resource name may not be empty")
			}
			c.Targets = append(c.Targets, Target{kind, name})
		}
	}
	return nil
}
