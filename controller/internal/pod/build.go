package pod

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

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

// setPodFields takes each field whole from the nearest place that sets it: the template, then for some fields the
// enclosing template, then the workflow.
func (b *builder) setPodFields() error {
	t, w := b.Template, b.Spec
	var boundary spec.PodSettings
	if b.Boundary != nil {
		boundary = b.Boundary.PodSettings
	}
	s := &b.pod.Spec
	*s = corev1.PodSpec{
		RestartPolicy:      corev1.RestartPolicyNever,
		ServiceAccountName: cmp.Or(t.ServiceAccountName, w.ServiceAccountName),
		Affinity:           cmp.Or(t.Affinity, boundary.Affinity, w.Affinity),
		Tolerations:        firstFilled(t.Tolerations, boundary.Tolerations, w.Tolerations),
		SchedulerName:      cmp.Or(t.SchedulerName, w.SchedulerName),
		PriorityClassName:  cmp.Or(t.PriorityClassName, w.PodPriorityClassName),
		SecurityContext:    cmp.Or(t.SecurityContext, w.SecurityContext),
		Resources:          cmp.Or(t.PodResources, w.PodResources),
		ResourceClaims:     firstFilled(t.ResourceClaims, w.ResourceClaims),
		HostAliases:        slices.Concat(w.HostAliases, t.HostAliases),
		ImagePullSecrets:   w.ImagePullSecrets,
		HostNetwork:        isTrue(w.HostNetwork),
		DNSConfig:          w.DNSConfig,
		DNSPolicy:          ptr.Deref(w.DNSPolicy, ""),
	}
	// Without a class the API server refuses a pod that states a priority, and Argo 3.7 and later run it with none.
	if s.PriorityClassName != "" {
		s.Priority = cmp.Or(t.Priority, w.PodPriority)
	}
	for _, selector := range []map[string]string{w.NodeSelector, boundary.NodeSelector, t.NodeSelector} {
		if len(selector) > 0 {
			s.NodeSelector = selector
		}
	}
	if mount := cmp.Or(t.AutomountServiceAccountToken, w.AutomountServiceAccountToken); isFalse(mount) {
		if b.tokens.executorAccount == "" {
			return errors.New("executor.serviceAccountName must not be empty if automountServiceAccountToken is false")
		}
		s.AutomountServiceAccountToken = mount
	}
	return nil
}

func firstFilled[T any](lists ...[]T) []T {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// setDeadline gives the pod the earlier of the template's deadline and the request's, unless it may pause for a debugger.
func (b *builder) setDeadline() error {
	seconds := int64(math.MaxInt64)
	if own := b.Template.ActiveDeadlineSeconds; own != nil {
		var err error
		if seconds, err = strconv.ParseInt(own.String(), 10, 64); err != nil || seconds <= 0 {
			return fmt.Errorf("activeDeadlineSeconds is %q, and must be a whole number above 0", own.String())
		}
	}
	if !b.Deadline.IsZero() {
		seconds = min(seconds, max(1, int64(math.Ceil(b.Deadline.Sub(b.Now).Seconds()))))
	}
	// The API server takes no more than 32 bits, which is 68 years.
	if seconds <= math.MaxInt32 && !slices.ContainsFunc(b.pod.Spec.Containers, pauses) {
		b.pod.Spec.ActiveDeadlineSeconds = &seconds
	}
	return nil
}

func onWindows(s *corev1.PodSpec) bool {
	return s.OS != nil && s.OS.Name == corev1.Windows || s.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows) ||
		requiresLabel(s, corev1.LabelOSStable, string(corev1.Windows))
}
