package deploy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func helmTemplate(t *testing.T, args ...string) map[string]Values {
	t.Helper()
	return byName(t, tool(t, "helm", append([]string{"template", "oarlock", "./chart", "--kube-version", "1.34.0", "-n", "oarlock"}, args...)...))
}

func ofKind(objects map[string]Values, kind string) map[string]Values {
	found := maps.Clone(objects)
	maps.DeleteFunc(found, func(name string, _ Values) bool { return !strings.HasPrefix(name, kind+" ") })
	return found
}

// as gives a decoded object its type.
func as[T any](t *testing.T, object Values) (typed T) {
	t.Helper()
	text, err := yaml.Marshal(object)
	must(t, err)
	must(t, yaml.Unmarshal(text, &typed))
	return typed
}

func TestWithNoClusterHelmPrintsNoHookAndLeavesCRDsToTheReplicas(t *testing.T) {
	const files = "ConfigMap oarlock/oarlock-crds"
	got := helmTemplate(t)
	if len(ofKind(got, "Job")) > 0 || len(ofKind(got, "CustomResourceDefinition")) > 0 {
		t.Errorf("got %q", slices.Sorted(maps.Keys(got)))
	}
	crds := slices.Collect(maps.Values(as[corev1.ConfigMap](t, got[files]).Data))
	if diff := gocmp.Diff(ofKind(rendered(t, Options{}), "CustomResourceDefinition"), byName(t, join(crds))); diff != "" {
		t.Errorf("the command's CRDs (-) and the replicas' (+) differ:\n%s", diff)
	}
	for _, args := range [][]string{{"--set", "crds=false"}, {"--set", "namespaced=true"}, {"--api-versions", crdKind}} {
		got := helmTemplate(t, args...)
		text, err := yaml.Marshal(got)
		must(t, err)
		if got[files] != nil || strings.Contains(string(text), "customresourcedefinitions") {
			t.Errorf("with %q, the replicas may create CRDs", args)
		}
	}
}

func TestEveryObjectAndPodHasTheCommonLabels(t *testing.T) {
	type labelled struct {
		Metadata struct{ Labels map[string]string }
		Spec     struct{ Template *labelled }
	}
	const values = "commonLabels.team=a,argo.config.parallelism=1,autoscaler.enabled=true,readPullSecrets.all=true," +
		"serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true"
	all := helmTemplate(t, "--set", values)
	maps.Copy(all, helmTemplate(t, "--set", values, "--api-versions", crdKind))
	if all["Job oarlock/oarlock-release"] == nil {
		t.Error("the hook is missing")
	}
	for name, object := range all {
		for part := new(as[labelled](t, object)); part != nil; part = part.Spec.Template {
			if part.Metadata.Labels["team"] != "a" {
				t.Errorf("%s has the labels %v", name, part.Metadata.Labels)
			}
		}
	}
}
