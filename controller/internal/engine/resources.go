package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// smallOutputs is a size of outputs that surely fitted in a termination message.
const smallOutputs = 512

// ensureResources creates a Pending workflow's claims and disruption budget, and reports
// whether it may run. One that is halted does not wait for a refusal to pass.
func (p *pass) ensureResources() bool {
	if p.wf.Status.Phase != api.Pending || p.halt(true) != nil {
		return true
	}
	claims, budget := p.ensureClaims(), p.ensureBudget()
	for _, err := range []error{claims, budget} {
		if err != nil && !errors.Is(err, errNotYet) {
			// Argo makes these after it has announced the start, and listeners expect both events.
			p.announceStart()
			p.abort(api.Error, err.Error())
			return false
		}
	}
	return claims == nil && budget == nil || len(p.out.Needs) == 0 && p.halt(false) != nil
}

// own names an object and ties it to the workflow.
func (p *pass) own(meta *metav1.ObjectMeta, name string) {
	labels := map[string]string{}
	maps.Copy(labels, meta.Labels)
	labels[api.LabelWorkflow] = p.wf.Name
	meta.Name, meta.Namespace, meta.Labels = name, p.wf.Namespace, labels
	meta.OwnerReferences = p.wf.AsOwner()
}

func (p *pass) ensureClaims() error {
	claims, err := expr.ExpandTree(p.plan.Spec.VolumeClaimTemplates, p.newScope(nil).env("volumeClaimTemplates"))
	if err != nil {
		return fmt.Errorf("pvc create error: %w", err)
	}
	for _, claim := range claims {
		volume := corev1.Volume{Name: claim.Name}
		if slices.ContainsFunc(p.wf.Status.PersistentVolumeClaims, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			continue
		}
		p.own(&claim.ObjectMeta, p.wf.Name+"-"+claim.Name)
		answer, ok := p.ask(Request{Need: Need{Kind: EnsurePVC, Name: claim.Name}, PVC: &claim})
		switch {
		case !ok:
			err = errNotYet
		case answer.Err != "":
			return fmt.Errorf("pvc create error: %s", answer.Err)
		default:
			volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
			p.wf.Status.PersistentVolumeClaims = append(slices.Clip(p.wf.Status.PersistentVolumeClaims), volume)
			p.out.Changed = true
		}
	}
	return err
}

func (p *pass) ensureBudget() error {
	if p.plan.Spec.PodDisruptionBudget == nil {
		return nil
	}
	budgetSpec, err := expr.ExpandTree(*p.plan.Spec.PodDisruptionBudget, p.newScope(nil).env("podDisruptionBudget"))
	if err != nil {
		return fmt.Errorf("podDisruptionBudget: %w", err)
	}
	budget := &policyv1.PodDisruptionBudget{Spec: budgetSpec}
	p.own(&budget.ObjectMeta, p.wf.Name)
	budget.Spec.Selector = cmp.Or(budget.Spec.Selector, &metav1.LabelSelector{MatchLabels: budget.Labels})
	need := Need{Kind: EnsurePDB, Name: p.wf.Name}
	answer, ok := p.ask(Request{Need: need, PDB: budget})
	if !ok {
		return errNotYet
	}
	return need.failure(answer)
}

// releaseResources deletes what a workflow that ends in the given phase no longer needs,
// and reports whether that is done. What can never be deleted goes with the workflow.
func (p *pass) releaseResources(phase api.Phase) bool {
	done := true
	release := func(kind NeedKind, name string) bool {
		answer, ok := p.ask(Request{Need: Need{Kind: kind, Name: name}})
		done = done && ok
		return ok && answer.Err == ""
	}
	if gc := p.plan.Spec.VolumeClaimGC; phase == api.Succeeded || gc != nil && gc.Strategy == spec.OnWorkflowCompletion {
		claims := p.wf.Status.PersistentVolumeClaims
		left := slices.DeleteFunc(slices.Clone(claims), func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim == nil || release(DeletePVC, v.PersistentVolumeClaim.ClaimName)
		})
		if len(left) < len(claims) {
			p.wf.Status.PersistentVolumeClaims, p.out.Changed = left, true
		}
	}
	if p.plan.Spec.PodDisruptionBudget != nil {
		release(DeletePDB, p.wf.Name)
	}
	if p.mayHaveReports() {
		release(DeleteReports, p.wf.Name)
	}
	return done
}

// mayHaveReports spares most workflows a deletion and the commit that must precede it.
// Only large outputs and a step's own progress travel in task results.
func (p *pass) mayHaveReports() bool {
	for _, n := range p.wf.Status.Nodes {
		if n.Type.RunsPod() && (len(n.Message)+outputSize(n.Outputs) > smallOutputs || n.Progress != "1/1" && n.Progress != "0/1") {
			return true
		}
	}
	return false
}

func outputSize(outputs *api.Outputs) int {
	if outputs == nil {
		return 0
	}
	size := 0
	if outputs.Result != nil {
		size = len(*outputs.Result)
	}
	for i := range outputs.Artifacts {
		size += len(outputs.Artifacts[i].Name)
	}
	for _, parameter := range outputs.Parameters {
		size += len(parameter.Name) + len(text(parameter.Value))
	}
	return size
}
