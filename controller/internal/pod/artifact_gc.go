package pod

import (
	"cmp"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const labelComponent = "workflows.argoproj.io/component"

// Collectors selects the pods that Collector makes. Argo's own bear their workflow's label.
const Collectors = labelComponent + "=artifact-gc,!" + api.LabelWorkflow

// Collector returns a gated pod that deletes artifacts. It lacks the workflow's label, so nothing takes it for a step.
func Collector(wf *api.Workflow, s *spec.Workflow, cfg *config.Config, name string, as storage.GC, artifacts []storage.Artifact) (*corev1.Pod, error) {
	patch := cmp.Or(s.ArtifactGC, &spec.ArtifactGC{}).PodSpecPatch
	b := &builder{Request: Request{Workflow: wf, Spec: &spec.Workflow{}, Template: &spec.Template{}, Config: cfg}, pod: &corev1.Pod{}}
	b.Spec.PodSpecPatch = patch
	p := b.pod
	p.ObjectMeta = b.ownedMetadata(name)
	p.Labels, p.Annotations = map[string]string{}, map[string]string{}
	maps.Copy(p.Annotations, as.PodMetadata.Annotations)
	maps.Copy(p.Labels, as.PodMetadata.Labels)
	delete(p.Labels, api.LabelWorkflow)
	delete(p.Labels, api.LabelShard)
	p.Labels[labelComponent] = "artifact-gc"

	main := b.helperDefaults(b.restricted())
	main.Name, main.Image = mainName, cfg.HelperImage
	if len(main.Resources.Limits)+len(main.Resources.Requests) == 0 {
		// A namespace with a quota refuses a pod without these.
		main.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
		main.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	}
	p.Spec = corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: as.ServiceAccountName, ImagePullSecrets: s.ImagePullSecrets,
		Containers: []corev1.Container{main},
	}
	if err := b.applyPatches(); err != nil {
		return nil, err
	}
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SchedulingGate})
	lead := b.lead()
	lead.Image, lead.Command, lead.Args = cfg.HelperImage, []string{ioPath}, nil
	deletion := job.Job{Delete: artifacts}
	if err := b.addArtifactPlugins(deletion); err != nil {
		return nil, err
	}
	if err := b.giveJob(lead, deletion); err != nil {
		return nil, err
	}
	return p, b.nameDefaultUsers()
}

// Collected returns what a Collector's pod has done, once it has ended.
func Collected(p *corev1.Pod) (result job.Deletion, ended bool) {
	v := &view{Pod: p}
	exit := v.exit(mainName)
	switch cause := v.crashedPlugin(); {
	case cause != "":
		return job.Deletion{Error: cause}, true
	case exit == nil:
		return job.Deletion{Error: explain("the pod failed", p.Status.Message)}, v.terminal()
	case json.Unmarshal([]byte(exit.Message), &result) != nil:
		return job.Deletion{Error: v.exitMessage(mainName, exit)}, true
	}
	return result, true
}
