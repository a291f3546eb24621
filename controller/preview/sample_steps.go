package preview

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

const sampleName = "oarlock-doctor"

// A shape is a kind of step that gets other helpers than the rest.
type shape struct {
	// name completes "a step with".
	name string
	// files are the template's inputs and outputs, as JSON.
	files       string
	archiveLogs bool
}

var (
	plainShape   = shape{files: `{}`}
	helperShapes = []shape{
		{name: "outputs", files: `{"outputs": {"parameters": [{"name": "p", "valueFrom": {"path": "/tmp/p"}}]}}`},
		{name: "artifacts or archived logs", archiveLogs: true, files: `{
			"inputs": {"artifacts": [{"name": "in", "path": "/tmp/in", "raw": {"data": "x"}}]},
			"outputs": {"artifacts": [{"name": "out", "path": "/tmp/out"}]}}`},
	}
)

// A sampleStep is a step of a workflow that does not exist.
type sampleStep struct {
	namespace string
	spec      *spec.Workflow
	cfg       *config.Config
	// image is one that the cluster's policies are likely to allow.
	image string
	// security is that of the step's own container, or nil.
	security *corev1.SecurityContext
}

func (s sampleStep) build(of shape) (*corev1.Pod, error) {
	template := &spec.Template{Container: &corev1.Container{Image: s.image, Command: []string{"true"}, SecurityContext: s.security}}
	if err := json.Unmarshal([]byte(of.files), template); err != nil {
		return nil, err
	}
	built, err := pod.Build(pod.Request{
		Workflow: &api.Workflow{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: sampleName, UID: sampleName}},
		Node:     &api.Node{ID: sampleName + "-1", Name: sampleName + ".step", TemplateName: "step"},
		Spec:     s.spec, Template: template, Config: s.cfg, ArchiveLogs: of.archiveLogs,
		Store: &storage.Location{S3: &storage.S3{S3Bucket: storage.S3Bucket{Endpoint: "store.invalid", Bucket: sampleName}, Key: sampleName}},
	})
	if err != nil {
		return nil, err
	}
	// That takes a right which the replicas have, and the caller need not.
	built.Pod.OwnerReferences[0].BlockOwnerDeletion = nil
	return built.Pod, nil
}

// ours returns the pod that a replica would ask for.
func (s sampleStep) ours(of shape) (*corev1.Pod, error) {
	p, err := s.build(of)
	if err != nil {
		return nil, err
	}
	return new(fence.PodIndex).Gate(p, sampleName+"-1", "0", s.cfg.InstanceID), nil
}

// argos returns a pod with what policies would see of Argo's for the step: no gate or finalizer, and the containers
// init and wait, which have only what the ConfigMap's executor gives them.
func (s sampleStep) argos() (*corev1.Pod, error) {
	p, err := s.build(plainShape)
	if err != nil {
		return nil, err
	}
	executor := cmp.Or(s.cfg.Executor, &corev1.Container{})
	named := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, Image: s.image, Command: []string{"argoexec", name}, Resources: executor.Resources, SecurityContext: executor.SecurityContext,
		}
	}
	p = p.DeepCopy()
	p.Spec.InitContainers, p.Spec.Containers = append(p.Spec.InitContainers, named("init")), append(p.Spec.Containers, named("wait"))
	p.Spec.ShareProcessNamespace = nil
	return p, nil
}
