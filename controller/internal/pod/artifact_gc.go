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

// ArtifactGCSelector is the label selector of Oarlock's artifact GC pods. It leaves out Argo's, which have their workflow's
// label.
const ArtifactGCSelector = labelComponent + "=artifact-gc,!" + api.LabelWorkflow

// ArtifactGCPod returns an artifact GC pod: a gated pod that deletes the given artifacts. It lacks the workflow's label, so
// nothing takes it for a step.
func ArtifactGCPod(
	wf *api.Workflow, s *spec.Workflow, cfg *config.Config, name string, as storage.GC, artifacts []storage.Artifact,
) (*corev1.Pod, error) {
	p := &draft{Pod: &corev1.Pod{ObjectMeta: ownedBy(wf, name)}}
	patch := &patches{workflow: cmp.Or(s.ArtifactGC, &spec.ArtifactGC{}).PodSpecPatch, strict: cfg.StrictFields}
	h := &helpers{pod: p, cfg: cfg, workflow: wf, patches: patch}
	p.Labels, p.Annotations = map[string]string{}, map[string]string{}
	maps.Copy(p.Annotations, as.PodMetadata.Annotations)
	maps.Copy(p.Labels, as.PodMetadata.Labels)
	delete(p.Labels, api.LabelWorkflow)
	delete(p.Labels, api.LabelShard)
	p.Labels[labelComponent] = "artifact-gc"

	main := h.defaults(p.restricted())
	main.Name, main.Image = mainName, cfg.HelperImage
	if len(main.Resources.Limits)+len(main.Resources.Requests) == 0 {
		// A namespace with a quota refuses a pod without these.
		main.Resources.Requests = cpuAndMemory("50m", "32Mi")
		main.Resources.Limits = cpuAndMemory("500m", "256Mi")
	}
	p.Spec = corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: as.ServiceAccountName, ImagePullSecrets: s.ImagePullSecrets,
		Containers: []corev1.Container{main},
	}
	if err := patch.apply(&p.Spec, p.mains()); err != nil {
		return nil, err
	}
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SchedulingGate})
	lead := p.lead()
	lead.Image, lead.Command, lead.Args = cfg.HelperImage, []string{ioPath}, nil
	deletion := job.Job{Delete: artifacts}
	if err := h.addArtifactPlugins(deletion); err != nil {
		return nil, err
	}
	if err := h.giveJob(lead, deletion); err != nil {
		return nil, err
	}
	nameDefaultUsers(p.Pod, h.artifactPlugins)
	return p.Pod, nil
}

func cpuAndMemory(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// ArtifactGCResult returns what an artifact GC pod has done, once it has ended.
func ArtifactGCResult(p *corev1.Pod) (result job.Deletion, ended bool) {
	v := &view{observed: observed{p}}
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
