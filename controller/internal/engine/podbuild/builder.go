// Package podbuild builds the pod for a node whose turn has come, and offers it to the engine's caller.
//
// It expands the template, asks for whatever else goes into the pod, and leaves the pod's shape to package pod. Once the
// caller has created the pod, it appears among the facts, and package podresult takes over.
package podbuild

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/engine/repository"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/times"
)

// Start is a pod to create for a node that awaits one.
type Start struct {
	NodeID string
	Pod    *corev1.Pod
	// ConfigMap, if set, holds values too large for the pod, and is created first.
	ConfigMap *corev1.ConfigMap
}

// Builder collects the pods that one decision offers.
type Builder struct {
	Workflow   *api.Workflow
	Spec       *spec.Workflow
	Clock      *flow.Clock
	Config     *config.Config
	Graph      *graph.Graph
	Vars       *vars.Sources
	Asker      *need.Asker
	Status     *status.Writer
	Repository repository.Finder
	Permits    *permits.Held
	Budget     *limit.Budget
	// Deadline is the workflow's, or zero.
	Deadline time.Time

	Starts  []Start
	offered map[string]bool
}

// Offer builds the pod of a node that awaits one, if this decision has room for it. timeout is when the template's runs
// out, or zero. The node waits either way, unless its pod can never be built.
func (b *Builder) Offer(f *calls.Frame, n *api.Node, timeout time.Time) flow.Result {
	waiting := flow.Waiting(flow.WaitPod)
	if b.offered[n.ID] || b.Asker.Pod(n.ID).CreateError != "" || len(b.Starts) >= b.Asker.Room() {
		return waiting
	}
	// Each pod may be as large as the whole spec.
	if r := b.Budget.MoreWork(len(b.Starts)); !r.IsDone() {
		return r
	}
	request, err := b.request(f, n, timeout)
	if err != nil {
		return flow.Failed(err)
	}
	r := b.Repository.SetStore(&request, b.Vars.InTemplate(f))
	if r.IsDone() && request.Template.Plugin != nil {
		request.Plugins, r = plugins(b.Config, b.Asker, b.Spec.ExecutorPlugins, request.Workflow.Namespace)
	}
	if !r.IsDone() {
		return r
	}
	// Build asks for accounts as it goes, and lists the images whose commands it lacks. r collects the waits for both.
	request.ServiceAccount = func(name string) *corev1.ServiceAccount {
		// An account that can never be read has its token under the usual name.
		answer, read := b.Asker.Get(need.Need{Kind: need.ServiceAccount, Name: name})
		if read.IsWaiting() {
			r = read
		}
		return answer.Account
	}
	built, err := pod.Build(request)
	if err != nil {
		return flow.Failed(err)
	}
	if r := r.And(b.askForImages(n, built.MissingImages)); !r.IsDone() {
		return waiting.And(r)
	}
	b.Status.NoteWarnings(built.Warnings)
	permit.SetOnPod(&built.Pod.ObjectMeta, b.Permits.Around(f))
	b.Repository.HoldForGC(&request)
	if b.offered == nil {
		b.offered = map[string]bool{}
	}
	b.offered[n.ID] = true
	b.Starts = append(b.Starts, Start{NodeID: n.ID, Pod: built.Pod, ConfigMap: built.ConfigMap})
	if set := request.Template.ContainerSet; set != nil {
		addContainers(b.Graph, n, set, b.Clock.WholeSeconds())
	}
	return waiting
}

// askForImages asks for the commands of images, and fails if one can never be known. It is done if none is missing.
func (b *Builder) askForImages(n *api.Node, missing []pod.ImageKey) (r flow.Result) {
	for _, key := range missing {
		image := need.Need{Kind: need.Image, Image: key}
		var answer need.Answer
		answer, r = b.Asker.Get(image)
		switch {
		case r.Err() != nil:
			return r
		case r.IsDone():
			return flow.Failed(fmt.Errorf("failed to look up the command of %s: it was not found", image))
		case answer.Err != "":
			b.Graph.SetMessage(n.ID, statustext.WaitingForPod.With(image.String()+": "+answer.Err))
		}
	}
	return r
}

func (b *Builder) image(key pod.ImageKey) (config.Image, bool) {
	answer, ok := b.Asker.Answer(need.Need{Kind: need.Image, Image: key})
	return answer.Image, ok && answer.Err == "" && !answer.NotFound
}

// request expands all that a pod is built from.
func (b *Builder) request(f *calls.Frame, n *api.Node, timeout time.Time) (pod.Request, error) {
	c, scope := f.Call, b.Vars.InTemplate(f)
	template, errTemplate := scope.PodTemplate()
	workflow, errWorkflow := expr.ExpandTree(podFields(b.Spec), scope.SeeingOut().Env("spec"))
	request := pod.Request{
		Workflow: b.Workflow, Spec: &workflow, Template: &template, Node: n, OnExit: c.ExitHandler,
		CaptureResult: c.Template.MeasuresResult() || c.ResultIsRead(),
		Deadline:      timeout, Now: b.Clock.Now, Config: b.Config, Images: b.image,
	}
	if !c.ExitHandler {
		request.Deadline = times.Earliest(request.Deadline, b.Deadline)
	}
	if f.Attempt != nil {
		request.Deadline, request.AvoidNodes = times.Earliest(request.Deadline, f.Attempt.Deadline), f.Attempt.AvoidHosts
	}
	if f.In == nil {
		return request, errors.Join(errTemplate, errWorkflow)
	}
	if f.In.Attempt != nil && request.AvoidNodes == nil {
		request.AvoidNodes = f.In.Attempt.AvoidHosts
	}
	enclosing := f.In.Call.Template
	placement := spec.PodSettings{NodeSelector: enclosing.NodeSelector, Affinity: enclosing.Affinity, Tolerations: enclosing.Tolerations}
	placement, errBoundary := expr.ExpandTree(placement, scope.Enclosing().Env("placement"))
	request.Boundary = &spec.Template{PodSettings: placement}
	return request, errors.Join(errTemplate, errWorkflow, errBoundary)
}

// podFields returns the parts of a workflow's spec that go into its pods.
func podFields(w *spec.Workflow) spec.Workflow {
	return spec.Workflow{
		PodSettings: w.PodSettings, ImagePullSecrets: w.ImagePullSecrets, HostNetwork: w.HostNetwork,
		DNSPolicy: w.DNSPolicy, DNSConfig: w.DNSConfig, PodPriorityClassName: w.PodPriorityClassName,
		PodPriority: w.PodPriority, PodMetadata: w.PodMetadata, PodGC: w.PodGC,
	}
}

// addContainers gives each member of a container set a node, unless it has one.
func addContainers(g *graph.Graph, owner *api.Node, set *spec.ContainerSet, now metav1.Time) {
	ids := make(map[string]string, len(set.Containers))
	for _, member := range set.Containers {
		name := statustext.MemberName(owner.Name, member.Name)
		n := g.Named(name)
		if n == nil {
			n = g.Add(api.Node{
				Name: name, DisplayName: member.Name, Type: api.TypeContainer, Phase: api.Pending, StartedAt: now,
				TemplateName: owner.TemplateName, TemplateRef: owner.TemplateRef, TemplateScope: owner.TemplateScope,
				BoundaryID: owner.ID, Flag: owner.Flag,
			}, nil)
		}
		ids[member.Name] = n.ID
	}
	for _, member := range set.Containers {
		var parents []string
		for _, name := range member.Dependencies {
			if id, ok := ids[name]; ok && !slices.Contains(parents, id) {
				parents = append(parents, id)
			}
		}
		if parents == nil {
			parents = []string{owner.ID}
		}
		if id := ids[member.Name]; !g.HasParent(id) {
			g.Link(id, parents)
		}
	}
}
