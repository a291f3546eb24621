package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/preview"
	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/checkup"
)

// Check makes every check. An error means that the cluster could not be asked.
func (p *Plan) Check(ctx context.Context) (*Report, error) {
	kubernetes, err := p.client.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking for the cluster's version: %w", err)
	}
	report := &Report{Kubernetes: kubernetes.GitVersion, Unseen: unseen}
	if report.Values, err = p.values.forChart(); err != nil {
		return nil, err
	}
	served, err := p.served()
	if err != nil {
		return nil, err
	}
	chart, err := render(deploy.Options{
		Namespace: p.options.Namespace, Values: append([]deploy.Values{report.Values}, p.options.Extra...), Served: served,
	})
	if err != nil {
		return nil, err
	}
	outcome, err := preview.Move(ctx, p.config, p.move(chart))
	if err != nil {
		return nil, err
	}
	_, err = p.client.CoreV1().Namespaces().Get(ctx, p.options.Namespace, metav1.GetOptions{})
	namespaceExists := !apierrors.IsNotFound(err)
	findings := slices.Concat(
		judgeKubernetes(report.Kubernetes), p.checkStorage(ctx, chart.etcd), p.checkRights(ctx, chart, namespaceExists),
		p.checkOwnPods(ctx, chart, namespaceExists), p.Findings, outcome.Findings, p.checkExecutors(ctx, outcome.Executors))
	if a := p.argo; a != nil {
		report.Argo = &Argo{
			Kind: a.Kind, Namespace: a.Namespace, Name: a.Name, Version: a.Version(), ConfigMap: p.configMap, InstanceID: p.instanceID,
			Replicas: a.Replicas, Filtered: a.Filtered(),
		}
		if a.Replicas > 0 {
			findings = append(findings, p.checkFilter(ctx, chart.controller().Image)...)
		}
	} else if outcome.Objects > 0 {
		findings.Add(checkup.Note, "Argo", "the cluster has Argo's objects, and no controller of Argo's was found",
			"if one runs outside the cluster or under another name, stop it before you install, and give --argo-namespace and --configmap")
	}
	report.Namespaces, report.Objects, report.Findings = append([]string{}, outcome.Namespaces...), outcome.Objects, gravestFirst(findings)
	return report, nil
}

// served returns what Helm would tell the chart of the cluster: each GROUP/VERSION, and each workflow kind as GROUP/VERSION/KIND.
func (p *Plan) served() ([]string, error) {
	groups, err := p.client.Discovery().ServerGroups()
	if err != nil {
		return nil, fmt.Errorf("asking the cluster for its API groups: %w", err)
	}
	served := metav1.ExtractGroupVersions(groups)
	list, err := p.client.Discovery().ServerResourcesForGroupVersion(api.APIVersion)
	if apierrors.IsNotFound(err) {
		return served, nil
	} else if err != nil {
		return nil, fmt.Errorf("asking the cluster for its CRDs: %w", err)
	}
	for _, resource := range list.APIResources {
		served = append(served, api.APIVersion+"/"+resource.Kind)
	}
	return served, nil
}

func (p *Plan) move(chart *rendering) checkup.Move {
	m := checkup.Move{
		Namespaces: p.options.Moving, ManagedNamespace: p.values.ManagedNamespace,
		ArgoNamespace: p.argoNamespace, ConfigMap: p.configMap, Settings: p.settings, ArgoVersion: p.values.Argo.Version,
		HelperImage: chart.controller().Image, ImageVolumes: chart.switchedOn("--image-volumes"), StrictFields: chart.switchedOn("--strict-fields"),
	}
	if p.argo != nil {
		m.FromArgo, m.ExecutorImage = p.argo.Replicas > 0, cmp.Or(p.argo.Flag("executor-image"), p.argo.Container().Image)
	}
	return m
}
