package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/preview"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
)

// FilterValues returns the values of Argo's Helm chart that add the filter, as YAML. A comment names what Argo has in
// the same lists.
func (p *Plan) FilterValues() ([]byte, error) {
	if p.argo == nil {
		return nil, errors.New("found no controller of Argo's to add the filter to")
	}
	if err := preview.Settings(p.settings, nil).BadConfigMap; err != nil {
		return nil, fmt.Errorf("the filter needs Argo's instanceID, and its ConfigMap cannot be read: %w", err)
	}
	var text []byte
	if own := ownListItems(p.argo.written); len(own) > 0 {
		text = []byte("# Helm replaces a list, and does not merge it. So add Argo's own items to these lists, or it will lose them:\n")
		for _, line := range own {
			text = fmt.Appendf(text, "#   %s\n", line)
		}
	}
	return append(text, argocontroller.Filter{Image: p.options.Image, InstanceID: p.instanceID}.HelmValues()...), nil
}

// ownListItems names what a controller has in each list that the filter's values set, beyond what Argo's chart puts there.
func ownListItems(c argocontroller.Controller) (lines []string) {
	given := []string{argocontroller.FilterName, "ARGO_NAMESPACE", "LEADER_ELECTION_IDENTITY", "LEADER_ELECTION_DISABLE"}
	if c.Filtered() {
		given = append(given, "KUBECONFIG", "WORKFLOW_GC_PERIOD")
	}
	lists := map[string][]string{}
	add := func(list, name string) {
		if !slices.Contains(given, name) {
			lists[list] = append(lists[list], strconv.Quote(name))
		}
	}
	for _, v := range c.Container().Env {
		add("extraEnv", v.Name)
	}
	for _, init := range c.Pod.InitContainers {
		add("extraInitContainers", init.Name)
	}
	for _, m := range c.Container().VolumeMounts {
		add("volumeMounts", m.Name)
	}
	for _, v := range c.Pod.Volumes {
		add("volumes", v.Name)
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		lines = append(lines, "controller."+list+" has "+strings.Join(lists[list], ", "))
	}
	return lines
}

// checkFilter asks whether Argo's controller can get the filter, and says what that would change.
func (p *Plan) checkFilter(ctx context.Context, image string) (findings checkup.Findings) {
	a := p.argo
	// Without the filter, all namespaces can still move at once.
	obstacle := checkup.Warning
	if len(p.options.Moving) > 0 {
		obstacle = checkup.Error
	}
	const stopInstead = ", or stop Argo's controller and move every namespace at once"
	flags := a.Flags()
	switch {
	case a.Filtered():
	case flags["kubeconfig"]+flags["server"]+a.Variable("KUBECONFIG") != "":
		findings.Add(obstacle, a.subject(), "it has its own way to the API server, so the filter cannot hide a namespace from it",
			"take away its --kubeconfig, --server and KUBECONFIG"+stopInstead)
	case a.Kind == argocontroller.Pod:
		findings.Add(obstacle, a.subject(), "it belongs to no Deployment or StatefulSet, so `oarlock adopt` cannot add the filter",
			"add the filter to whatever makes this pod"+stopInstead)
	default:
		if err := p.tryFilter(ctx, image); err != nil {
			findings.Add(obstacle, a.subject(), "a dry run of adding the filter failed: "+err.Error(),
				"allow that change, or give doctor the --image that you will use"+stopInstead)
		}
		if own := ownListItems(a.written); len(own) > 0 {
			findings.Add(checkup.Note, a.subject(), "the filter's Helm values would replace lists that Argo uses: "+strings.Join(own, "; "),
				"if you add the filter through Argo's chart, put its items beside these")
		}
	}
	findings.Add(checkup.Warning, a.subject(), "its metrics will lack the adopted namespaces",
		"have Prometheus scrape Oarlock's replicas too, and sum over both")
	return findings
}

// tryFilter dry-runs the patch, and then a pod of the result. It leaves the caller's lack of a right to checkRights.
func (p *Plan) tryFilter(ctx context.Context, image string) error {
	a := p.argo.written
	patch := argocontroller.Filter{Image: image, InstanceID: p.instanceID}.Patch(a)
	options, apps := metav1.PatchOptions{DryRun: dryRunAll}, p.client.AppsV1()
	var template corev1.PodTemplateSpec
	if a.Kind == argocontroller.Deployment {
		patched, err := apps.Deployments(a.Namespace).Patch(ctx, a.Name, types.StrategicMergePatchType, patch, options)
		if err != nil {
			return unlessUnauthorized(err)
		}
		template = patched.Spec.Template
	} else {
		patched, err := apps.StatefulSets(a.Namespace).Patch(ctx, a.Name, types.StrategicMergePatchType, patch, options)
		if err != nil {
			return unlessUnauthorized(err)
		}
		template = withClaims(patched)
	}
	err := p.tryPod(ctx, a.Namespace, template)
	if err == nil {
		return nil
	}
	// A refusal that Argo's pod meets anyway, such as that of a full quota, is not the filter's doing.
	template.Spec.InitContainers = a.Pod.InitContainers
	if p.tryPod(ctx, a.Namespace, template) != nil {
		return nil
	}
	return err
}
