package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/locate"
)

// findFlags are the flags of the commands that are given workflows by name or by label.
type findFlags struct {
	cluster            clusterFlags
	settings           settingsFlags
	selector, database string
}

func (f *findFlags) register(command *cobra.Command) {
	f.cluster.register(command)
	f.settings.register(command)
	flags := command.Flags()
	flags.StringVarP(&f.selector, "selector", "l", "", "only the workflows with these `labels`")
	flags.StringVar(&f.database, "database", "", databaseUsage)
}

// A finder finds the workflows that a command line names. The caller must close it.
type finder struct {
	*controller.Finder
	config *rest.Config
	// namespace is -n, or else the context's. selector is -l.
	namespace, selector string
	locator             *locate.Locator
}

// open makes no request.
func (f *findFlags) open(command *cobra.Command) (_ *finder, err error) {
	if _, err := labels.Parse(f.selector); err != nil {
		return nil, badInput(fmt.Errorf("--selector: %w", err))
	}
	found := &finder{selector: f.selector}
	if found.config, found.namespace, err = f.cluster.load(); err != nil {
		return nil, err
	}
	found.config.Timeout = readTimeout
	if found.locator, err = f.settings.locator(found.config, found.namespace, found.namespace); err != nil {
		return nil, err
	}
	found.Finder, err = controller.NewFinder(found.config, controller.FinderOptions{
		Database: f.database,
		Warn:     func(text string) { warn(command, text) },
		ConfigMap: func(ctx context.Context) (namespace, name string) {
			argo := found.locator.Argo(ctx)
			return argo.Namespace, argo.ConfigMap
		},
	})
	if err != nil {
		return nil, badInput(err)
	}
	return found, nil
}

// workflowKinds are the words before the slash that name a Workflow, as kubectl knows them.
var workflowKinds = []string{"workflow", "workflows", "wf"}

// one returns the workflow that an argument names: NAME or @latest, with or without NAMESPACE/ before it, or KIND/NAME as
// kubectl prints it. If there is none, the error is bad input and also a NotFound.
func (f *finder) one(ctx context.Context, arg string) (*controller.Found, error) {
	kind, rest, _ := strings.Cut(arg, "/")
	kind, hasGroup := strings.CutSuffix(kind, "."+api.Group)
	if rest == "" || !slices.Contains(workflowKinds, kind) {
		return f.qualified(ctx, arg)
	}
	if hasGroup {
		return f.qualified(ctx, rest)
	}
	// A namespace may have such a name too.
	found, err := f.qualified(ctx, arg)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		if found, err := f.qualified(ctx, rest); err == nil {
			return found, nil
		}
	}
	return found, err
}

// qualified is one for an argument that has no kind.
func (f *finder) qualified(ctx context.Context, arg string) (*controller.Found, error) {
	namespace, name, err := f.split(arg)
	if err != nil {
		return nil, err
	}
	f.locator.Workflows = namespace
	found, err := f.One(ctx, namespace, name, f.selector)
	if apierrors.IsNotFound(err) {
		return nil, badInput(err)
	}
	return found, err
}

// split takes an argument apart. Its own namespace wins over -n, so that one command line can name workflows in two.
func (f *finder) split(arg string) (namespace, name string, _ error) {
	namespace, name, qualified := strings.Cut(arg, "/")
	if !qualified {
		namespace, name = f.namespace, arg
	}
	if name == "" || strings.Contains(name, "/") || name[0] == '@' && name != "@latest" || len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", "", badInput(fmt.Errorf("%q names no workflow: write NAME, NAMESPACE/NAME, @latest or NAMESPACE/@latest", arg))
	}
	return namespace, name, nil
}

// installation returns the namespace of the installation, or the default one if that cannot be told.
func (f *finder) installation(ctx context.Context) string {
	installation, _ := f.locator.Installation(ctx)
	return installation.Namespace
}
