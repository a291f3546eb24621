package pod

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const annotationDefaultContainer = "kubectl.kubernetes.io/default-container"

// builder holds a pod while it is being built.
type builder struct {
	Request
	pod    *corev1.Pod
	layout layout
	// helperPatches are what podSpecPatch says about Argo's init and wait containers, by name.
	helperPatches map[string]corev1.Container
	// artifactPlugins are the names of those that have a container.
	artifactPlugins []string
	// usesArgoFolder says that the step, as its author wrote it, mentions wire.SharedDir.
	usesArgoFolder bool
	// reportsFixedValues says that the helper reports the output parameters that have a value, as it does those that have a file.
	reportsFixedValues bool
	// script is the source that the step's container is to write to its file, if there is one.
	script string
	// values are too large for the pod, and go into its ConfigMap.
	values   map[string]string
	missing  []ImageKey
	warnings []string
}

// Build returns the pod for a template that runs one. An error
// is permanent: the same request will never give a pod.
func Build(r Request) (Built, error) {
	b := &builder{Request: r, pod: &corev1.Pod{}}
	if b.runsInAgent() {
		b.stripForCall()
	}
	b.layout.Daemon = isTrue(b.Template.Daemon)
	// The order is Argo's: a patch sees the user's containers, and none of the wrapping.
	for _, stage := range []func() error{
		b.setMetadata, b.setPodFields, b.addContainers, b.addVolumes, b.setDeadline, b.applyPatches,
		b.checkScriptFits, b.wrap, b.finishVolumes, b.moveDeclarations, b.nameDefaultUsers,
	} {
		if err := stage(); err != nil {
			return Built{}, err
		}
	}
	if len(b.missing) > 0 {
		return Built{MissingImages: b.missing}, nil
	}
	b.avoidHosts()
	values, err := b.moveLargeValues()
	if err != nil {
		return Built{}, err
	}
	if err := b.layout.store(b.pod); err != nil {
		return Built{}, err
	}
	if b.pod.Annotations[annotationDefaultContainer] == "" && len(b.pod.Spec.Containers) > 1 {
		b.pod.Annotations[annotationDefaultContainer] = b.layout.lead()
	}
	return Built{Pod: b.pod, ConfigMap: values, Warnings: b.warnings}, nil
}

// setMetadata lays the keys that identify the pod over the user's, because the operator finds the pod by them.
func (b *builder) setMetadata() error {
	p := b.pod
	p.ObjectMeta = b.ownedMetadata(b.Workflow.PodName(b.Node))
	p.Annotations = map[string]string{}
	for _, m := range []*spec.Metadata{b.Spec.PodMetadata, &b.Template.Metadata} {
		if m != nil {
			maps.Copy(p.Labels, m.Labels)
			maps.Copy(p.Annotations, m.Annotations)
		}
	}
	p.Labels[api.LabelWorkflow] = b.Workflow.Name
	p.Labels[api.LabelCompleted] = "false"
	if b.OnExit {
		p.Labels[api.LabelOnExit] = "true"
	}
	if b.Config.InstanceID != "" {
		p.Labels[api.LabelInstanceID] = b.Config.InstanceID
	}
	p.Annotations[api.AnnotationNodeName] = abridged(b.Node.Name)
	p.Annotations[api.AnnotationNodeID] = b.Node.ID
	for _, key := range append([]string{annotationLayout, api.AnnotationExited, api.AnnotationPodGCStrategy}, lateMarks...) {
		delete(p.Annotations, key)
		delete(p.Labels, key)
	}
	return b.markForCollection()
}

func (b *builder) ownedMetadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       b.Workflow.Namespace,
		Labels:          map[string]string{api.LabelWorkflow: b.Workflow.Name},
		OwnerReferences: b.Workflow.AsOwner(),
	}
}

func (b *builder) markForCollection() error {
	gc := b.Spec.PodGC
	if gc == nil || gc.Strategy == "" {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(gc.LabelSelector, &metav1.LabelSelector{}))
	if err != nil {
		return fmt.Errorf("podGC.labelSelector: %w", err)
	}
	if !selector.Matches(labels.Set(b.pod.Labels)) {
		return nil
	}
	delay, err := time.ParseDuration(gc.DeleteDelayDuration)
	if err != nil || delay < 0 {
		delay = b.Config.PodGCDeleteDelay
	}
	b.pod.Annotations[api.AnnotationPodGCStrategy] = fmt.Sprintf("%s/%s", gc.Strategy, delay)
	return nil
}

// lead returns the container that speaks for the step.
func (b *builder) lead() *corev1.Container { return find(b.pod.Spec.Containers, b.layout.lead()) }

func isTrue(b *bool) bool { return b != nil && *b }
