// Package locate finds an installation of Oarlock in a cluster, and the settings of Argo's that go with it, for the
// commands whose flags leave those out.
//
// It only reads, with the caller's permissions. What it may not read, it passes over for the next source, and the last
// source is always a default. It asks for nothing until it is needed, and for nothing twice.
package locate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// A Locator completes what a command's flags say. It is not safe for concurrent use.
type Locator struct {
	Client *kubeclient.Client
	// Namespace is the installation's, and Given are Argo's settings. Whatever is empty in them is looked for.
	Namespace string
	Given     Argo
	// Workflows is the namespace of the workflows in question, or empty. It tells several installations apart.
	Workflows string
	// Home is the namespace of the caller's context. One who may not list may still have an installation there.
	Home string

	installation *Installation
	argo         *Argo
}

// An Installation says where Oarlock is installed.
type Installation struct {
	// Namespace is never empty. It is the default one if none is Found.
	Namespace string
	// Found is false if there is no installation, if the caller may not see it, or if there are several to choose from.
	Found bool
	// Others are the namespaces of the installations that were not chosen, in order.
	Others []string
}

// Installation returns the installation that was named or, of those that may run Workflows, the one in the default
// namespace, or else the only one. Even with an error, which is never a refusal, it returns the default.
func (l *Locator) Installation(ctx context.Context) (Installation, error) {
	if l.Namespace != "" {
		return Installation{Namespace: l.Namespace, Found: true}, nil
	}
	if l.installation != nil {
		return *l.installation, nil
	}
	all, err := l.installations(ctx)
	candidates := all
	if len(all) > 1 && l.Workflows != "" {
		candidates = slices.DeleteFunc(slices.Clone(all), func(namespace string) bool {
			flags, _ := readReplicaFlags(ctx, l.Client, namespace)
			return flags.managed != "" && flags.managed != l.Workflows
		})
	}
	l.installation = new(choose(candidates, all))
	return *l.installation, err
}

func choose(candidates, all []string) Installation {
	chosen := Installation{Namespace: install.DefaultNamespace, Found: slices.Contains(candidates, install.DefaultNamespace)}
	if len(candidates) == 1 {
		chosen.Namespace, chosen.Found = candidates[0], true
	}
	chosen.Others = slices.DeleteFunc(slices.Clone(all), func(namespace string) bool { return chosen.Found && namespace == chosen.Namespace })
	return chosen
}

// installations returns the namespaces that have an installation's ConfigMap. The local cluster has that too, though it
// has no Deployment.
func (l *Locator) installations(ctx context.Context) (namespaces []string, _ error) {
	list, err := l.Client.ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + install.ConfigMap})
	if err == nil {
		for _, record := range list.Items {
			if record.Data[install.ShardsKey] != "" {
				namespaces = append(namespaces, record.Namespace)
			}
		}
		slices.Sort(namespaces)
		return namespaces, nil
	}
	if !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for the installation: %w", err)
	}
	likely := []string{install.DefaultNamespace, cmp.Or(l.Workflows, l.Home, install.DefaultNamespace)}
	slices.Sort(likely)
	for _, namespace := range slices.Compact(likely) {
		if _, err := install.Shards(ctx, l.Client, namespace); err == nil {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces, nil
}
