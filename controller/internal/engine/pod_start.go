package engine

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// queued is the message of a node whose pod is about to be created.
const queued = api.WaitingForPod + " queued"

// podRun is the state of a Pod node: when its timeouts run out, each zero if it has none.
type podRun struct{ timeout, pendingTimeout time.Time }

// runPod sees to it that a node gets its pod in time. What the pod then does is for watchPods.
func (p *pass) runPod(f *frame) error {
	n, err := p.enter(f, f.call.template.NodeType(), func(n *api.Node) error {
		n.Phase, n.Message = api.Pending, queued
		if h := p.halt(f.call.exitHandler); h != nil {
			n.Phase, n.Message = api.Failed, h.podMessage(false)
		}
		return nil
	})
	if err != nil || n.Phase.Finished() || n.Stopping() {
		return err
	}
	if n.StartedAt.IsZero() {
		n = p.graph.Update(n.ID, func(n *api.Node) { n.StartedAt, n.Message = p.stamp, queued })
	}
	if ended, err := p.timeOut(f, n); ended || err != nil {
		return err
	}
	if !n.AwaitsPod() && !n.Daemoned && *f.pod == (podRun{}) && len(f.call.step.Hooks) == 0 {
		f.call.idle = n
	}
	p.starting = p.starting || n.AwaitsPod()
	if !n.AwaitsPod() || p.offered[n.ID] || p.facts.Pod(n.ID).CreateError != "" || len(p.out.Start) >= p.facts.Room() || !p.mayOffer() {
		return nil
	}
	return p.offer(f, n)
}

// timeOut ends a node that has been pending for too long, and reports whether it has.
func (p *pass) timeOut(f *frame, n *api.Node) (ended bool, err error) {
	if f.pod == nil {
		if f.pod, err = p.newPodRun(f, n); err != nil {
			return false, err
		}
	}
	if limit := earliest(f.pod.timeout, f.pod.pendingTimeout); !limit.IsZero() && p.stillPending(n) && p.due(limit) {
		p.closeNode(n, api.Failed, "timeout")
		return true, nil
	}
	return false, nil
}

func (p *pass) newPodRun(f *frame, n *api.Node) (*podRun, error) {
	end := func(written string) (time.Time, error) {
		if written == "" {
			return time.Time{}, nil
		}
		written, err := expr.Expand(written, p.newScope(f).env("timeout"))
		if err != nil || written == "" {
			return time.Time{}, err
		}
		limit, err := parseDuration(written)
		return surelyAfter(n.StartedAt, limit), err
	}
	timeout, errTimeout := end(f.call.template.Timeout)
	pending, errPending := end(f.call.template.PendingTimeout)
	if err := errors.Join(errTimeout, errPending); err != nil {
		return nil, fmt.Errorf("invalid timeout format %w", err)
	}
	return &podRun{timeout, pending}, nil
}

// earliest returns the earliest time that is not zero, or else zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// offer builds a node's pod and offers it to the caller.
func (p *pass) offer(f *frame, n *api.Node) error {
	request, err := p.podRequest(f, n)
	if err != nil {
		return err
	}
	if err := p.newScope(f).setStore(&request); err != nil {
		return err
	}
	if request.Template.Plugin != nil {
		if request.Plugins, err = p.plugins(); err != nil {
			return err
		}
	}
	lacksAccount := false
	request.ServiceAccount = func(name string) *corev1.ServiceAccount {
		// An account that can never be read has its token under the usual name.
		answer, ok := p.ask(Request{Need: Need{Kind: NeedServiceAccount, Name: name}})
		lacksAccount = lacksAccount || !ok
		return answer.Account
	}
	built, err := pod.Build(request)
	if err != nil {
		return err
	}
	for _, key := range built.MissingImages {
		need := Need{Kind: NeedImage, Image: key}
		switch answer, ok := p.ask(Request{Need: need}); {
		case ok && answer.Err != "":
			return errors.New(answer.Err)
		case ok:
			return fmt.Errorf("failed to look up the command of %s: it was not found", need)
		case answer.Err != "":
			p.setMessage(n, fmt.Sprintf("%s %v", api.WaitingForPod, need.failure(answer)))
		}
	}
	if built.Pod == nil || lacksAccount {
		return nil
	}
	p.noteWarnings(built.Warnings)
	permit.SetOnPod(&built.Pod.ObjectMeta, p.permitsAround(f))
	p.holdForCollection(&request)
	p.offered[n.ID] = true
	p.out.Start = append(p.out.Start, Start{NodeID: n.ID, Pod: built.Pod, ConfigMap: built.ConfigMap})
	if set := request.Template.ContainerSet; set != nil {
		p.addContainers(n, set)
	}
	return nil
}

// podRequest expands all that a pod is built from.
func (p *pass) podRequest(f *frame, n *api.Node) (pod.Request, error) {
	c, s := f.call, p.newScope(f)
	template, errTemplate := s.podTemplate()

	// The workflow's volumes may name the outputs of earlier steps.
	outer := s.at(f, nil)
	outer.seesOut = true
	workflow, errWorkflow := expr.ExpandTree(podFields(p.plan.Spec), outer.env("spec"))

	request := pod.Request{
		Workflow: p.wf, Spec: &workflow, Template: &template, Node: n, OnExit: c.exitHandler,
		CaptureResult: c.template.MeasuresResult(),
		Deadline:      f.pod.timeout, Now: p.now, Config: p.cfg, Images: p.image,
	}
	if deadline, ok := p.deadline(); ok && !c.exitHandler {
		request.Deadline = earliest(request.Deadline, deadline)
	}
	if f.attempt != nil {
		request.Deadline, request.AvoidHosts = earliest(request.Deadline, f.attempt.deadline), f.attempt.avoidHosts
	}
	if f.in == nil {
		return request, errors.Join(errTemplate, errWorkflow)
	}
	if f.in.attempt != nil && request.AvoidHosts == nil {
		request.AvoidHosts = f.in.attempt.avoidHosts
	}
	enclosing := f.in.call.template
	request.CaptureResult = request.CaptureResult || c.subject == nil && enclosing.UsesResult(c.step.Name)
	placement := spec.PodSettings{NodeSelector: enclosing.NodeSelector, Affinity: enclosing.Affinity, Tolerations: enclosing.Tolerations}
	placement, errBoundary := expr.ExpandTree(placement, s.at(f.in, nil).env("placement"))
	request.Boundary = &spec.Template{PodSettings: placement}
	return request, errors.Join(errTemplate, errWorkflow, errBoundary)
}

// podTemplate expands the frame's template. An inline one is part of its step's text, so the steps that it names must exist.
func (s *scope) podTemplate() (template spec.Template, err error) {
	c := s.frame.call
	template = *c.template.Template
	template.Inputs, template.RetryStrategy, template.Metrics = api.Inputs{}, nil, nil
	if c.step.Inline != nil {
		template, err = requireTree(s, template, "pod")
	} else {
		template, err = expr.ExpandTree(template, s.env("pod"))
	}
	template.Inputs = api.Inputs{Parameters: s.frame.inputs, Artifacts: s.frame.artifacts}
	return template, err
}

// podFields returns the parts of a workflow's spec that go into its pods.
func podFields(w *spec.Workflow) spec.Workflow {
	return spec.Workflow{
		PodSettings: w.PodSettings, ImagePullSecrets: w.ImagePullSecrets, HostNetwork: w.HostNetwork,
		DNSPolicy: w.DNSPolicy, DNSConfig: w.DNSConfig, PodPriorityClassName: w.PodPriorityClassName,
		PodPriority: w.PodPriority, PodMetadata: w.PodMetadata, PodGC: w.PodGC,
	}
}

func (p *pass) image(key pod.ImageKey) (config.Image, bool) {
	answer, ok := p.facts.Answer(Need{Kind: NeedImage, Image: key})
	return answer.Image, ok && answer.Err == "" && !answer.NotFound
}
