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

// builder turns one Request into a pod. It decides what the step needs, and in which order that is added.
// Its parts each know how to add one kind of thing.
type builder struct {
	Request
	pod       *draft
	patches   *patches
	tokens    tokens
	helpers   *helpers
	transfers transfers
	commands  commandResolver
	script    script
	values    largeValues
	// usesArgoFolder says that the step, as its author wrote it, mentions wire.SharedDir.
	usesArgoFolder bool
	// reportsFixedValues says that the helper reports the output parameters that have a fixed value, as it does those
	// that are read from a file.
	reportsFixedValues bool
}

func newBuilder(r Request) *builder {
	if runsInAgent(r.Template) {
		r = asAgentPod(r)
	}
	t := r.Template
	b := &builder{Request: r, pod: &draft{Pod: &corev1.Pod{}}, values: largeValues{}}
	b.pod.Daemon = isTrue(t.Daemon)
	b.patches = &patches{
		workflow: r.Spec.PodSpecPatch, template: t.PodSpecPatch, strict: r.Config.StrictFields,
		inAgent: runsInAgent(t), plugins: r.Plugins,
	}
	b.tokens = tokens{executorAccount: executorAccount(t.Executor, r.Spec.Executor), lookUp: r.ServiceAccount}
	b.helpers = &helpers{pod: b.pod, cfg: r.Config, workflow: r.Workflow, patches: b.patches, tokens: b.tokens, areMain: t.CallsOut()}
	b.transfers = transfers{pod: b.pod, template: t, store: r.Store, archiveLogs: r.ArchiveLogs}
	b.commands = commandResolver{configured: r.Config.Images, lookUp: r.Images}
	b.script.values = b.values
	return b
}

// Build returns the pod for a template that runs one. An error is permanent: the same request will never give a pod.
func Build(r Request) (Built, error) {
	b := newBuilder(r)
	// The order is Argo's: a podSpecPatch sees the user's containers, and none of the helpers.
	for _, stage := range []func() error{
		b.setMetadata, b.setPodFields, b.addContainers, b.addVolumes, b.setDeadline, b.applyPatches, b.addHelpers,
	} {
		if err := stage(); err != nil {
			return Built{}, err
		}
	}
	p := b.pod
	if b.usesArgoFolder {
		shareArgoFolder(&p.Spec)
	}
	finishVolumes(&p.Spec, b.transfers.secrets())
	if err := p.moveDeclarations(b.reportsFixedValues); err != nil {
		return Built{}, err
	}
	nameDefaultUsers(p.Pod, b.helpers.artifactPlugins)
	if len(b.commands.missing) > 0 {
		return Built{MissingImages: b.commands.missing}, nil
	}
	avoidNodes(&p.Spec, r.AvoidNodes, r.Config.Switches)
	values, err := b.values.moveFrom(p.Pod, r.Workflow)
	if err != nil {
		return Built{}, err
	}
	if err := p.storeLayout(p.Pod); err != nil {
		return Built{}, err
	}
	if p.Annotations[annotationDefaultContainer] == "" && len(p.Spec.Containers) > 1 {
		p.Annotations[annotationDefaultContainer] = p.leadName()
	}
	return Built{Pod: p.Pod, ConfigMap: values, Warnings: b.patches.warnings}, nil
}

func (b *builder) applyPatches() error { return b.patches.apply(&b.pod.Spec, b.pod.mains()) }

// setMetadata sets the user's labels and annotations first. The keys that identify the pod then override them,
// because the reconciler finds the pod by those.
func (b *builder) setMetadata() error {
	p := b.pod
	p.ObjectMeta = ownedBy(b.Workflow, b.Workflow.PodName(b.Node))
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
	// Only the controller may set these.
	for _, key := range append([]string{annotationLayout, api.AnnotationExited, api.AnnotationPodGCStrategy}, lateMarks...) {
		delete(p.Annotations, key)
		delete(p.Labels, key)
	}
	return markForPodGC(p.Pod, b.Spec.PodGC, b.Config.PodGCDeleteDelay)
}

// ownedBy returns the metadata of an object that belongs to a workflow.
func ownedBy(wf *api.Workflow, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       wf.Namespace,
		Labels:          map[string]string{api.LabelWorkflow: wf.Name},
		OwnerReferences: wf.AsOwner(),
	}
}

// markForPodGC records on a pod when it is to be deleted, if the workflow's podGC selects it. gc may be nil.
func markForPodGC(p *corev1.Pod, gc *spec.PodGC, defaultDelay time.Duration) error {
	if gc == nil || gc.Strategy == "" {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(gc.LabelSelector, &metav1.LabelSelector{}))
	if err != nil {
		return fmt.Errorf("podGC.labelSelector: %w", err)
	}
	if !selector.Matches(labels.Set(p.Labels)) {
		return nil
	}
	delay, err := time.ParseDuration(gc.DeleteDelayDuration)
	if err != nil || delay < 0 {
		delay = defaultDelay
	}
	p.Annotations[api.AnnotationPodGCStrategy] = fmt.Sprintf("%s/%s", gc.Strategy, delay)
	return nil
}

// draft is a pod that is being built, with the layout that will be stored in it.
type draft struct {
	*corev1.Pod
	layout
}

// lead returns the container that the layout's leadName names, or nil if it has not been added yet.
func (d *draft) lead() *corev1.Container { return find(d.Spec.Containers, d.leadName()) }

func isTrue(b *bool) bool { return b != nil && *b }

func isFalse(b *bool) bool { return b != nil && !*b }
