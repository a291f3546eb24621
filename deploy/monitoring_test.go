package deploy

import (
	"os"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func TestTheChartHoldsTheAlertsAndDashboardAsTheyAreTested(t *testing.T) {
	got := rendered(t, with(t, "{prometheusRule: {enabled: true}, dashboard: {enabled: true}}"))
	text, err := os.ReadFile("monitoring/alerts.yaml")
	must(t, err)
	var alerts any
	must(t, yaml.Unmarshal(text, &alerts))
	if diff := gocmp.Diff(alerts, got["PrometheusRule oarlock/oarlock"]["spec"]); diff != "" {
		t.Errorf("the file (-) and the PrometheusRule (+) differ:\n%s", diff)
	}
	text, err = os.ReadFile("monitoring/dashboard.json")
	must(t, err)
	dashboard := as[corev1.ConfigMap](t, got["ConfigMap oarlock/oarlock-dashboard"])
	if dashboard.Data["oarlock.json"] != string(text) || dashboard.Labels["grafana_dashboard"] != "1" {
		t.Errorf("the dashboard's ConfigMap is %+v", dashboard)
	}
}

func TestTheServiceMonitorLeadsToOnePortOfEachReplica(t *testing.T) {
	got := rendered(t, with(t, "serviceMonitor: {enabled: true}"))
	monitor := as[struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}](t, got["ServiceMonitor oarlock/oarlock-controller"]).Spec
	pod := as[appsv1.Deployment](t, got["Deployment oarlock/oarlock-controller"]).Spec.Template
	var reached []int32
	for _, object := range ofKind(got, "Service") {
		service := as[corev1.Service](t, object)
		if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) {
			continue
		}
		for _, port := range service.Spec.Ports {
			for _, own := range pod.Spec.Containers[0].Ports {
				if port.Name == monitor.Endpoints[0].Port && port.TargetPort.StrVal == own.Name {
					reached = append(reached, own.ContainerPort)
				}
			}
		}
		if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			t.Errorf("Service %s selects %v", service.Name, service.Spec.Selector)
		}
	}
	if len(monitor.Endpoints) != 1 || !slices.Equal(reached, []int32{6060}) {
		t.Errorf("%+v reaches the ports %v", monitor, reached)
	}
}
