package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/cmd/internal/doctor"
	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/checkup"
	"oarlock.dev/oarlock/internal/install"
)

type doctorFlags struct {
	cluster              clusterFlags
	settings             settingsFlags
	output               outputFlag
	argoVersion          argoVersionFlag
	options              doctor.Options
	files                []string
	values, filterValues bool
}

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	command := &cobra.Command{
		Use:   "doctor [NAMESPACE...]",
		Short: "Check a cluster for Oarlock, and for a move from Argo",
		Long: `Doctor finds Argo's controller, prints the chart's values for an equal Oarlock, and says what would go wrong
in an install and in a move of the named namespaces, or of all. It changes nothing, and needs nothing installed.

The exit code is 2 if something would go wrong, and otherwise 0.`,
		Example: "  oarlock doctor team-a\n  oarlock doctor --values --image example.com/team/oarlock:dev > values.yaml",
		Args:    f.check,
		RunE:    f.run,
	}
	f.cluster.register(command)
	f.output.register(command)
	f.argoVersion.register(command)
	flags, o := command.Flags(), &f.options
	flags.Lookup("namespace").Usage = olderNameUsage
	flags.Lookup("argo-version").Usage = "the version of Argo (default the one in its image's tag)"
	f.settings.register(command)
	flags.StringVar(&o.ArgoName, "argo-name", "", "the `name` of the Deployment of Argo's controller, if there are several")
	flags.StringVar(&o.Image, "image", "", "the image of Oarlock that you will install")
	flags.StringVar(&o.StorageClass, "storage-class", "", "the storage `class` that the bundled etcd will use")
	flags.StringSliceVar(&o.EtcdEndpoints, "etcd-endpoints", nil, "the `URLs` of an etcd of your own, which you will use instead")
	flags.StringArrayVarP(&f.files, "values-file", "f", nil, "a `file` of further values that you will install with")
	flags.BoolVar(&f.values, "values", false, "print only the values for Oarlock's chart")
	flags.BoolVar(&f.filterValues, "filter-values", false, "print only the values for Argo's chart that add the filter; needs --image")
	return command
}

func (f *doctorFlags) check(_ *cobra.Command, namespaces []string) error {
	o, printsValues := f.options, f.values || f.filterValues
	switch {
	case f.values && f.filterValues:
		return errors.New("--values and --filter-values are for different charts: give one of them")
	case printsValues && (f.output.json || len(f.files) > 0):
		return errors.New("--values and --filter-values go with neither -o json nor --values-file")
	case f.filterValues && o.Image == "":
		return errors.New("--filter-values needs --image")
	case o.StorageClass != "" && len(o.EtcdEndpoints) > 0:
		return errors.New("--storage-class is for the bundled etcd, and does not go with --etcd-endpoints")
	}
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", namespace)
		}
	}
	return deploy.CheckValues(deploy.Values{
		"image": o.Image, "argo": deploy.Values{"configMap": cmp.Or(f.settings.argo.ConfigMap, install.ArgoConfigMap)},
		"etcd": deploy.Values{"storageClass": o.StorageClass, "endpoints": append([]string{}, o.EtcdEndpoints...)},
	})
}

func (f *doctorFlags) run(command *cobra.Command, namespaces []string) (err error) {
	o := f.options
	o.ArgoNamespace, o.ConfigMap, o.ArgoVersion = f.settings.argo.Namespace, f.settings.argo.ConfigMap, string(f.argoVersion)
	if o.Namespace, err = f.settings.named(&f.cluster); err != nil {
		return err
	}
	o.Moving = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	// No flag is passed, since doctor's own are in the options.
	if o.Extra, err = (&manifestsFlags{files: f.files}).values(&pflag.FlagSet{}, command.InOrStdin()); err != nil {
		return badInput(err)
	}
	config, home, err := f.cluster.load()
	if err != nil {
		return err
	}
	locator, err := f.settings.locator(config, "", home)
	if err != nil {
		return err
	}
	locator.Namespace = o.Namespace
	// An installation that goes with another Argo than the one that is named is not the one in question.
	if installed, agrees := locator.Configured(command.Context()); agrees {
		found, _ := locator.Installation(command.Context()) // It has been found already.
		o.Namespace, o.Installed = found.Namespace, installed
	}
	o.Namespace = cmp.Or(o.Namespace, install.DefaultNamespace)
	config.Timeout = readTimeout
	plan, err := doctor.Prepare(command.Context(), config, o)
	if _, ok := errors.AsType[*doctor.ChoiceError](err); ok {
		return badInput(err)
	} else if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	switch {
	case f.values:
		return printValues(command, plan.Values, plan.Findings)
	case f.filterValues:
		return printValues(command, plan.FilterValues, plan.Findings)
	}
	report, err := plan.Check(command.Context())
	if err != nil {
		return err
	}
	if err = f.print(command.OutOrStdout(), report); err == nil && report.Findings.Failed() {
		return badInput(nil)
	}
	return err
}

func (f *doctorFlags) print(out io.Writer, report *doctor.Report) error {
	if f.output.json {
		return printJSON(out, report)
	}
	text, err := report.Text()
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

// printValues prints values that are bound for a file. Whatever makes them wrong goes to standard error.
func printValues(command *cobra.Command, values func() ([]byte, error), findings checkup.Findings) error {
	text, err := values()
	if err != nil {
		return badInput(err)
	}
	if _, err := command.OutOrStdout().Write(text); err != nil || !findings.Failed() {
		return err
	}
	errs := slices.DeleteFunc(findings, func(f checkup.Finding) bool { return f.Severity != checkup.Error })
	fmt.Fprint(command.ErrOrStderr(), doctor.FindingsText(errs))
	return badInput(nil)
}
