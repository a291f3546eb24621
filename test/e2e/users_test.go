package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const assignedUser = 1000620000

// awaitRefusalOfRoot waits until a new policy is in force.
func awaitRefusalOfRoot(t *testing.T, ns *rig.Namespace) {
	root := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "root"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: "busybox", SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}}},
	}}
	rig.Await(t, "the policy", func() bool {
		_, err := ns.PodAPI.Create(t.Context(), root, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
}

// admitOnlyTheRange refuses a pod that names a user other than the namespace's, as OpenShift does.
func admitOnlyTheRange(t *testing.T, ns *rig.Namespace) {
	policy := &registration.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}
	rig.Check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `
matchConstraints:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
validations:
  - expression: (object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.?securityContext.?runAsUser.orValue(%d) == %[2]d)`, ns.Name, assignedUser), &policy.Spec))
	admission := cluster.Kube.AdmissionregistrationV1()
	_, err := admission.ValidatingAdmissionPolicies().Create(t.Context(), policy, metav1.CreateOptions{})
	rig.Check(t, err)
	_, err = admission.ValidatingAdmissionPolicyBindings().Create(t.Context(), &registration.ValidatingAdmissionPolicyBinding{
		ObjectMeta: policy.ObjectMeta,
		Spec:       registration.ValidatingAdmissionPolicyBindingSpec{PolicyName: ns.Name, ValidationActions: []registration.ValidationAction{registration.Deny}},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Cleanup(func() {
		rig.Check(t, admission.ValidatingAdmissionPolicyBindings().Delete(context.Background(), ns.Name, metav1.DeleteOptions{}))
		rig.Check(t, admission.ValidatingAdmissionPolicies().Delete(context.Background(), ns.Name, metav1.DeleteOptions{}))
	})
	awaitRefusalOfRoot(t, ns)
}

func enforce(t *testing.T, ns *rig.Namespace, level string) {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": %q}}}`, level)
	_, err := cluster.Kube.CoreV1().Namespaces().Patch(t.Context(), ns.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	rig.Check(t, err)
}

// addDefaults gives each pod a security context, and hardens the containers that have none.
func addDefaults(ns *rig.Namespace, ofPod string) {
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old != nil {
			return rig.Verdict{}
		}
		patch := `[{"op": "add", "path": "/spec/securityContext", "value": {"seccompProfile": {"type": "RuntimeDefault"}, ` + ofPod + `}}`
		for i, c := range a.Pod.Spec.Containers {
			if c.SecurityContext == nil {
				patch += fmt.Sprintf(`, {"op": "add", "path": "/spec/containers/%d/securityContext", "value": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}`, i)
			}
		}
		return rig.Verdict{Patch: patch + "]"}
	})
}

func TestHelpersRunAsTheClusterAllows(t *testing.T) {
	t.Parallel()
	assigned := fmt.Sprintf(`"runAsNonRoot": true, "runAsUser": %d`, assignedUser)
	for name, c := range map[string]struct {
		arrange func(*testing.T, *rig.Namespace)
		// named are the users that containers may name, and mode is that of the step's files.
		named []int64
		mode  int
	}{
		"baseline":            {func(t *testing.T, ns *rig.Namespace) { enforce(t, ns, "baseline") }, []int64{0, 8737}, 0o600},
		"a range is enforced": {admitOnlyTheRange, nil, 0o644},
		"a user is assigned":  {func(_ *testing.T, ns *rig.Namespace) { addDefaults(ns, assigned) }, nil, 0o600},
		"a user by default": {func(t *testing.T, ns *rig.Namespace) {
			addDefaults(ns, assigned)
			enforce(t, ns, "restricted")
		}, nil, 0o600},
		"non-root by default": {func(t *testing.T, ns *rig.Namespace) {
			if !cluster.Embedded() {
				t.Skip("a kubelet would refuse the steps' image, which runs as root")
			}
			addDefaults(ns, `"runAsNonRoot": true`)
			enforce(t, ns, "restricted")
			awaitRefusalOfRoot(t, ns)
		}, []int64{8737}, 0o644},
	} {
		t.Run(name, func(t *testing.T) {
			ns := withStore(t)
			c.arrange(t, ns)
			step := func(name, script, fields string) string {
				return fmt.Sprintf("{name: %s, volumes: [{name: v, emptyDir: {}}], container: {image: busybox, command: [sh, -c, %q], volumeMounts: [{name: v, mountPath: /v}]}, %s}", name, script, fields)
			}
			key := "key: " + ns.Name + "/f"
			name := ns.Submit("users", "artifactGC: {strategy: OnWorkflowCompletion}", steps("make", "list", "use, "+hands(from("make", "f"))),
				step("make", fmt.Sprintf("echo made >/v/f; chmod %o /v/f", c.mode), outputs("{name: f, path: /v/f, s3: {"+key+"}}")),
				"{name: list, data: {source: {artifactPaths: {name: all, s3: {"+key+"}}}, transformation: [{expression: data}]}}",
				step("use", "cp /in /tmp/out", inputs(fmt.Sprintf("{name: f, path: /in, mode: %d}", c.mode))+", "+givesOut))
			expectText(t, "the output", output(ns.Expect(name, api.Succeeded).Node("use")), "made")
			ns.Await(name, "the artifact's deletion", func(wf invariants.Workflow) bool { return artifact(wf.Node("make"), "f").Deleted })
			for _, p := range ns.LatestPods(name) {
				for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
					if context := container.SecurityContext; context != nil && context.RunAsUser != nil && !slices.Contains(c.named, *context.RunAsUser) {
						t.Errorf("%s of pod %s runs as %d", container.Name, p.Name, *context.RunAsUser)
					}
				}
			}
		})
	}
}

// The first step's helper is not root anyway, so its admission says nothing of the second's.
func TestAHelperIsNotRootBesideAStepThatAWebhookMakesNonRoot(t *testing.T) {
	ns := sideBySide(t)
	if !cluster.Embedded() {
		t.Skip("a kubelet would refuse the steps' image, which runs as root")
	}
	addDefaults(ns, `"runAsNonRoot": true`)
	name := ns.Submit("mixed", "", steps("report", "load"),
		`{name: report, container: {image: busybox, command: [touch, /tmp/out]}, `+givesOut+"}",
		`{name: load, container: {image: busybox, command: ["true"]}, `+inputs("{name: f, path: /in, raw: {data: d}}")+"}")
	ns.Expect(name, api.Succeeded)
	for _, p := range ns.LatestPods(name) {
		if user := p.Spec.InitContainers[0].SecurityContext.RunAsUser; user == nil || *user != 8737 {
			t.Errorf("the helper of pod %s has %s", p.Name, asJSON(t, p.Spec.InitContainers[0].SecurityContext))
		}
	}
}
