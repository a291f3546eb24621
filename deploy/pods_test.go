package deploy

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

// pods returns the pod of the replicas, and that of etcd.
func pods(t *testing.T, o Options) [2]corev1.PodSpec {
	t.Helper()
	return [2]corev1.PodSpec{objects[*appsv1.Deployment](t, o)[0].Spec.Template.Spec, objects[*appsv1.StatefulSet](t, o)[0].Spec.Template.Spec}
}

func TestPodsNameNoUserWhereTheClusterAssignsOne(t *testing.T) {
	openShift := []string{"security.openshift.io/v1"}
	for _, c := range []struct {
		values string
		served []string
		named  bool
	}{
		{"{}", nil, true}, {"assignedUserIDs: true", nil, false}, {"{}", openShift, false}, {"assignedUserIDs: false", openShift, true},
	} {
		o := with(t, c.values)
		o.Served = c.served
		for _, pod := range pods(t, o) {
			s := pod.SecurityContext
			if ids := []bool{s.RunAsUser != nil, s.RunAsGroup != nil, s.FSGroup != nil}; slices.Contains(ids, !c.named) || !*s.RunAsNonRoot {
				t.Errorf("with %s and %q, a pod has %v", c.values, c.served, s)
			}
		}
	}
}

func TestASecurityContextChangesOnlyItsOwnKeys(t *testing.T) {
	const contexts = "podSecurityContext: {fsGroup: 0}, securityContext: {readOnlyRootFilesystem: false}"
	for changed, values := range []string{"{" + contexts + "}", "etcd: {" + contexts + "}"} {
		for i, pod := range pods(t, with(t, values)) {
			if s := pod.SecurityContext; (*s.FSGroup == 0) != (i == changed) || *s.RunAsUser != 65532 {
				t.Errorf("with %s, pod %d has %v", values, i, s)
			}
			for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
				if s := c.SecurityContext; *s.ReadOnlyRootFilesystem == (i == changed) || *s.AllowPrivilegeEscalation {
					t.Errorf("with %s, %s has %v", values, c.Name, s)
				}
			}
		}
	}
}

func TestPodsHaveTheChartsPriorityUnlessTheyNameAnother(t *testing.T) {
	own := objects[*schedulingv1.PriorityClass](t, Options{})[0].Name
	for values, want := range map[string][2]string{
		"{}": {own, own}, "etcd: {priorityClassName: high}": {own, "high"}, "priorityClass: false": {}, "namespaced: true": {},
	} {
		both := pods(t, with(t, values))
		if got := [2]string{both[0].PriorityClassName, both[1].PriorityClassName}; got != want {
			t.Errorf("with %s, the classes are %q", values, got)
		}
	}
}

func TestExtraContainersAndVolumesJoinTheReplicas(t *testing.T) {
	pod := objects[*appsv1.Deployment](t, Options{Values: []Values{everything(t)}})[0].Spec.Template.Spec
	got := []string{
		pod.InitContainers[0].Name, pod.Containers[0].Name, pod.Containers[1].Name,
		pod.Volumes[0].Name, pod.Containers[0].VolumeMounts[0].MountPath, pod.TopologySpreadConstraints[0].TopologyKey,
	}
	if !slices.Equal(got, []string{"first", "controller", "proxy", "extra", "/extra", "rack"}) {
		t.Errorf("got %q", got)
	}
}
