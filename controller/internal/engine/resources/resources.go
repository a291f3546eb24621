// Package resources asks for a workflow's PVCs and PDB to be created as it starts, and for them and its task results to be
// deleted as it ends.
package resources

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// smallOutputs is a size of outputs that surely fitted in a termination message.
const smallOutputs = 512

// Owner looks after the objects that belong to one workflow.
type Owner struct {
	Workflow *api.Workflow
	Spec     *spec.Workflow
	Status   *status.Writer
	Asker    *need.Asker
}

// Create is done once the PVCs and the PDB exist. It asks for all of them at once.
func (o Owner) Create(v *vars.Sources) flow.Result {
	pvcs := o.createPVCs(v.InSpec()).Wrap("pvc create error: ")
	return pvcs.And(o.createPDB(v.InSpec()))
}

// own names an object and ties it to the workflow.
func (o Owner) own(meta *metav1.ObjectMeta, name string) {
	labels := map[string]string{}
	maps.Copy(labels, meta.Labels)
	labels[api.LabelWorkflow] = o.Workflow.Name
	meta.Name, meta.Namespace, meta.Labels, meta.OwnerReferences = name, o.Workflow.Namespace, labels, o.Workflow.AsOwner()
}

func (o Owner) createPVCs(s *vars.Scope) flow.Result {
	pvcs, err := expr.ExpandTree(o.Spec.VolumeClaimTemplates, s.Env("volumeClaimTemplates"))
	if err != nil {
		return flow.Failed(err)
	}
	all := flow.Done
	for _, pvc := range pvcs {
		volume, created := corev1.Volume{Name: pvc.Name}, o.Workflow.Status.PersistentVolumeClaims
		if slices.ContainsFunc(created, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			continue
		}
		o.own(&pvc.ObjectMeta, o.Workflow.Name+"-"+pvc.Name)
		_, r := o.Asker.Ask(need.Request{Need: need.Need{Kind: need.EnsurePVC, Name: pvc.Name}, PVC: &pvc})
		if r.Err() != nil {
			return r
		}
		if r.IsDone() {
			volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pvc.Name}
			o.Status.Update(func(wf *api.Workflow) { wf.Status.PersistentVolumeClaims = append(slices.Clip(created), volume) })
		}
		all = all.And(r)
	}
	return all
}

func (o Owner) createPDB(s *vars.Scope) flow.Result {
	if o.Spec.PodDisruptionBudget == nil {
		return flow.Done
	}
	expanded, err := expr.ExpandTree(*o.Spec.PodDisruptionBudget, s.Env("podDisruptionBudget"))
	if err != nil {
		return flow.Failed(err).Wrap("podDisruptionBudget: ")
	}
	pdb := &policyv1.PodDisruptionBudget{Spec: expanded}
	o.own(&pdb.ObjectMeta, o.Workflow.Name)
	pdb.Spec.Selector = cmp.Or(pdb.Spec.Selector, &metav1.LabelSelector{MatchLabels: pdb.Labels})
	request := need.Request{Need: need.Need{Kind: need.EnsurePDB, Name: pdb.Name}, PDB: pdb}
	_, r := o.Asker.Ask(request)
	return r.Wrap(request.String() + ": ")
}

// Delete is done once all is deleted that a workflow which ends in the given phase has no use for. It never fails:
// Kubernetes collects with the workflow whatever cannot be deleted now.
func (o Owner) Delete(g *graph.Graph, phase api.Phase) flow.Result {
	all := flow.Done
	remove := func(kind need.Kind, name string) (gone bool) {
		_, r := o.Asker.Get(need.Need{Kind: kind, Name: name})
		if r.IsWaiting() {
			all = r
		}
		return r.IsDone()
	}
	if gc := o.Spec.VolumeClaimGC; phase == api.Succeeded || gc != nil && gc.Strategy == spec.OnWorkflowCompletion {
		pvcs := o.Workflow.Status.PersistentVolumeClaims
		left := slices.DeleteFunc(slices.Clone(pvcs), func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim == nil || remove(need.DeletePVC, v.PersistentVolumeClaim.ClaimName)
		})
		if len(left) < len(pvcs) {
			o.Status.Update(func(wf *api.Workflow) { wf.Status.PersistentVolumeClaims = left })
		}
	}
	if o.Spec.PodDisruptionBudget != nil {
		remove(need.DeletePDB, o.Workflow.Name)
	}
	if g.Any(mayHaveReport) {
		remove(need.DeleteReports, o.Workflow.Name)
	}
	return all
}

// mayHaveReport spares most workflows a deletion and the commit that must precede it.
// Only large outputs and a step's own progress travel in task results.
func mayHaveReport(n *api.Node) bool {
	return n.Type.RunsPod() && (len(n.Message)+outputSize(n.Outputs) > smallOutputs || n.Progress != "1/1" && n.Progress != "0/1")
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
		size += len(parameter.Name) + len(values.Text(parameter.Value))
	}
	return size
}
