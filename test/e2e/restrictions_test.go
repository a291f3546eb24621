package e2e

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// awaitEveryReplica submits workflows with templates of their own, until each replica has ended one in the given phase.
func awaitEveryReplica(t *testing.T, fleet *rig.Fleet, ns *rig.Namespace, phase api.Phase) {
	probe, agreed := ns.Object("", "", instant), map[string]bool{}
	probe.SetGenerateName("probe-")
	rig.Await(t, "every replica to end a workflow as "+string(phase), func() bool {
		if wf := ns.AwaitEnd(ns.Create(probe)); wf.Status.Phase == phase {
			agreed[writer(wf)] = true
		}
		return len(agreed) == len(fleet.Running())
	})
}

func TestRestrictionsHoldForArtifactGC(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	maker := rig.Shell("main", "echo >/tmp/f", outputs("{name: f, path: /tmp/f}"))
	// No pod can be made with this account, so the deletion of its artifact will show that the account was not used.
	earlier := ns.Expect(ns.Submit("earlier", "artifactGC: {strategy: OnWorkflowDeletion, serviceAccountName: missing}", maker), api.Succeeded)
	setConfig(t, map[string]string{"workflowRestrictions": "templateReferencing: Secure"})
	t.Cleanup(func() { setConfig(t, nil) })
	awaitEveryReplica(t, fleet, ns, api.Error)

	template := ns.Object("approved", "artifactGC: {strategy: OnWorkflowDeletion}", maker)
	template.SetKind(api.KindWorkflowTemplate)
	_, err := cluster.Dynamic.Resource(client.Resource("workflowtemplates")).Namespace(ns.Name).Create(t.Context(), template, metav1.CreateOptions{})
	rig.Check(t, err)
	const user = "{apiVersion: %s, kind: Workflow, metadata: {name: %s, finalizers: [%s]}, spec: {workflowTemplateRef: {name: approved}}, status: %s}"
	honest := ns.Expect(ns.Create(object(user, api.APIVersion, "honest", "", "{}")), api.Succeeded)

	// Its submitter lists another's artifact as this one's.
	ns.Create(object(user, api.APIVersion, "copy", api.FinalizerArtifactGC, asJSON(t, honest.Status)))
	ns.Await("copy", "the refusal", func(wf invariants.Workflow) bool {
		return len(wf.Finalizers) == 0 && slices.ContainsFunc(wf.Status.Conditions, func(c api.Condition) bool {
			return c.Type == api.ConditionArtifactGCError && strings.Contains(c.Message, "templateReferencing")
		})
	})

	for _, wf := range []invariants.Workflow{honest, earlier} {
		ns.Do(wf.Name, client.Action{Verb: client.Delete})
		awaitDeletion(ns, wf.Name)
		if keys := cluster.StoredKeys(t, artifact(wf.Node(wf.Name), "f").Key()); len(keys) > 0 {
			t.Errorf("the store still has %q", keys)
		}
	}
	// The next test's workflows must not meet a replica that is still restricted.
	setConfig(t, nil)
	awaitEveryReplica(t, fleet, ns, api.Succeeded)
}
