package rig

import (
	"context"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// RefuseDeletions has an admission policy refuse, in the given words, to delete the namespace's workflows.
// It is in force on return, and until lift is called or the test ends.
func (n *Namespace) RefuseDeletions(words string) (lift func()) {
	n.t.Helper()
	ctx, admission, meta := context.Background(), n.cluster.Kube.AdmissionregistrationV1(), metav1.ObjectMeta{Name: n.Name}
	policy := &registration.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: &registration.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: n.Name}},
			ResourceRules: []registration.NamedRuleWithOperations{{RuleWithOperations: registration.RuleWithOperations{
				Operations: []registration.OperationType{registration.Delete},
				Rule:       registration.Rule{APIGroups: []string{api.Group}, APIVersions: []string{"*"}, Resources: []string{"workflows"}},
			}}},
		},
		Validations: []registration.Validation{{Expression: "false", Message: words}},
	}}
	_, err := admission.ValidatingAdmissionPolicies().Create(ctx, policy, metav1.CreateOptions{})
	Check(n.t, err)
	// A binding does nothing without its policy.
	lift = func() { _ = admission.ValidatingAdmissionPolicies().Delete(ctx, meta.Name, metav1.DeleteOptions{}) }
	n.t.Cleanup(lift)
	_, err = admission.ValidatingAdmissionPolicyBindings().Create(ctx, &registration.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta,
		Spec: registration.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []registration.ValidationAction{registration.Deny},
		},
	}, metav1.CreateOptions{})
	Check(n.t, err)
	probe := n.Submit("probe", "", "{name: main, suspend: {duration: '0'}}")
	Await(n.t, "the policy's first refusal", func() bool {
		err := n.WorkflowAPI.Delete(ctx, probe, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), words)
	})
	return lift
}
