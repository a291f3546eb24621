package replay

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// hadPod reports whether a recorded node's result came from the cluster. If not, its controller ended it before it had a pod.
func hadPod(n *api.Node) bool {
	switch {
	case n == nil || !n.Type.RunsPod() || !n.Phase.Completed() || n.Memoization != nil && n.Memoization.Hit:
		return false
	case n.Phase != api.Error || n.Type != api.TypePod:
		return true
	}
	_, exited := statustext.ParseExit(n.Message)
	return exited || n.HostNodeName != "" || outputsOf(n).ExitCode != nil || statustext.PodDeleted.Is(n.Message)
}

// behaviourOf returns what a step's pod must have done for its node to be as recorded, apart from when. It takes the exit
// code and the message as facts, and leaves the phase for the engine to work out from them.
func (o *original) behaviourOf(n *api.Node, step *runner.Step) runner.Behaviour {
	outputs := outputsOf(n)
	b := runner.Behaviour{
		Recorded: true, Host: n.HostNodeName, IP: n.PodIP, Result: outputs.Result,
		Outputs: map[string]string{}, Containers: map[string]runner.Exit{},
	}
	for _, p := range outputs.Parameters {
		if p.Value != nil {
			b.Outputs[p.Name] = string(*p.Value)
		}
	}
	for _, a := range outputs.Artifacts {
		if a.Given() {
			b.Artifacts = append(b.Artifacts, a.Name)
		}
	}
	if outputs.ExitCode != nil {
		code, _ := strconv.ParseInt(*outputs.ExitCode, 10, 32) // One that is no number shows as a difference.
		b.Code = int32(code)
	}
	for _, name := range step.Mains {
		if member := o.nodes[statustext.MemberName(n.Name, name)]; member != nil && member.Type == api.TypeContainer && member.Phase.Unsuccessful() {
			exit, exited := statustext.ParseExit(member.Message)
			if b.Containers[name] = exitOf(exit); !exited {
				delete(b.Containers, name)
			}
		}
	}
	if exit, _ := statustext.ParseExit(n.Message); n.Phase.Unsuccessful() || exit.Code != 0 {
		addFailure(&b, n, step)
	}
	return b
}

// wasStopped reports whether a daemon ran until its controller ended it, which is done with a signal.
func wasStopped(daemon *api.Node) bool {
	const terminated, killed = 143, 137
	exit, _ := statustext.ParseExit(daemon.Message)
	return daemon.Phase == api.Succeeded || exit.Code == terminated || exit.Code == killed && exit.Reason != string(runner.OOMKilled)
}

func exitOf(e statustext.Exit) runner.Exit {
	return runner.Exit{Code: e.Code, Reason: e.Reason, Message: e.Message}
}

// addFailure adds the cause that a failed node's message gives.
func addFailure(b *runner.Behaviour, n *api.Node, step *runner.Step) {
	exit, exited := statustext.ParseExit(n.Message)
	named := func(c corev1.Container) bool { return c.Name == exit.Container }
	ownFault := exit.Container == "wait" || exit.Container == "" && n.Phase == api.Error
	switch {
	case statustext.Same(n.Message, ""):
	case n.Type != api.TypePod && n.Phase == api.Error:
		b.HelperError = n.Message
	case n.Type != api.TypePod:
		b.Code, b.Message = wire.ExitOwnFailure, n.Message
	case statustext.SaysPendingTooLong(n.Message):
		b.Fault = runner.Unschedulable
	case exited && ownFault && outputsOf(n).ExitCode != nil && b.Code == 0:
		b.HelperError = cmp.Or(exit.Message, n.Message)
	case exited && n.Phase == api.Failed && (exit.Container == "" && exit.Code == b.Code || exit.Container == step.Lead):
		b.Exit = exitOf(exit)
	case exited && !ownFault && slices.ContainsFunc(slices.Concat(step.Pod.Spec.InitContainers, step.Pod.Spec.Containers), named):
		b.Containers[exit.Container] = exitOf(exit)
	case n.Phase == api.Failed:
		// The kubelet has ended the pod, or a container has that Oarlock's pod lacks.
		b.Fault, b.Message, b.NoExit = runner.Evicted, n.Message, outputsOf(n).ExitCode == nil
	default:
		b.Fault, b.Message = runner.Deleted, n.Message
		b.NoExit = outputsOf(n).ExitCode == nil || !statustext.PodDeleted.Is(n.Message)
	}
}
