package simulation

import (
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

const (
	argoController = "Argo"
	// argoUptime is how long Argo's controller runs. Every workflow is submitted by then.
	argoUptime = time.Second
)

var argoLease = apimodel.Key{Resource: apimodel.Leases, Namespace: home, Name: "workflow-controller"}

// argo is Argo's controller in the second before it is stopped. It leaves small workflows part of the way through their run.
type argo struct {
	// leasedUntil is when its Lease runs out.
	leasedUntil time.Time
	// admitted counts the workflows to which it has given a permit.
	admitted int
}

func (w *world) startArgo() {
	w.noteFault(takeOver, argoLease.Name)
	// Argo's real Lease lasts 15 s, which is expensive to simulate.
	lasts := pick[time.Duration](w.random, 2, 2, 2, 2, 15) * time.Second
	w.argo.leasedUntil = time.Now().Add(w.troubleFor(argoUptime + lasts))
	w.must(w.api.Create(argoController, apimodel.Leases, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: argoLease.Name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(argoController), LeaseDurationSeconds: new(int32(lasts.Seconds()))},
	}))
	w.after(argoUptime, func() {
		w.patch(argoController, argoLease, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
	})
}

// checkArgoIsGone checks that no replica writes anything while Argo holds its Lease.
func (w *world) checkArgoIsGone(c apimodel.Change) {
	if time.Now().Before(w.argo.leasedUntil) && w.replica(c.User) != nil {
		w.fail(oneController, "%s wrote %s while Argo held its Lease", c.User, c.Key)
	}
}

// argoBegins plays Argo's controller on a new workflow of two sequential steps, up to a random point.
func (w *world) argoBegins(wh *workflowHistory) {
	limit := w.plan.SharedLimit.Limit
	if limit > 0 && w.argo.admitted == limit {
		if !w.plan.SharedLimit.OnSteps && w.chance(70) {
			w.argoWrites(wh, api.Status{Phase: api.Pending, Message: "Waiting for its turn"})
		}
		return
	}
	w.argo.admitted++
	status, step := argosStatus(wh.wf.Name, pick(w.random, 1, 1, 2))
	status.Synchronization = w.plan.SharedLimit.heldBy(wh.wf.Name, step.ID)
	// Argo creates a pod before it writes the node. A pod whose creation failed leaves a pending node.
	hasPod, isWritten := w.chance(85), limit > 0 || step.DisplayName != "a" || w.chance(75)
	if hasPod {
		w.must(w.api.Create(argoController, apimodel.Pods, w.argosPod(wh.wf, step)))
	}
	if !isWritten {
		return
	}
	w.argoWrites(wh, status)
	w.after(time.Until(w.Trace.began.Add(argoUptime)), func() {
		if ph := wh.attemptOf(step.ID).ran; ph != nil && !wh.removed {
			step.Phase = api.Running
			w.argoWrites(wh, status)
		}
	})
}

func (w *world) argoWrites(wh *workflowHistory, status api.Status) {
	text, err := apimodel.JSON.Marshal(status)
	w.must(nil, err)
	w.patch(argoController, wh.key(), `{"metadata":{"labels":{%q:%q,%q:"false"},"annotations":{%q:"v2"}},"status":%s}`,
		api.LabelPhase, status.Phase, api.LabelCompleted, api.AnnotationPodNameFormat, text)
}

// argosStatus returns the status of a workflow that has reached the given number of steps, and the last step's Pending node.
func argosStatus(workflow string, steps int) (api.Status, *api.Node) {
	status := api.Status{Phase: api.Running, StartedAt: apimodel.Now(), Nodes: map[string]*api.Node{}}
	var last *api.Node
	add := func(name, displayName string, kind api.NodeType, template string) *api.Node {
		n := &api.Node{
			ID: api.NodeID(workflow, name), Name: name, DisplayName: displayName, Type: kind, TemplateName: template,
			TemplateScope: "local/" + workflow, Phase: api.Running, StartedAt: apimodel.Now(),
		}
		if last != nil {
			n.BoundaryID, last.Children = workflow, []string{n.ID}
		}
		status.Nodes[n.ID], last = n, n
		return n
	}
	add(workflow, workflow, api.TypeSteps, "inTurn")
	for i, name := range []string{"a", "b"}[:steps] {
		index := "[" + strconv.Itoa(i) + "]"
		group := add(workflow+index, index, api.TypeStepGroup, "")
		step := add(workflow+index+"."+name, name, api.TypePod, "pod1")
		done := i < steps-1
		step.Phase, step.TaskResultSynced = api.Pending, &done
		if done {
			step.Phase, step.FinishedAt, group.Phase, group.FinishedAt = api.Succeeded, apimodel.Now(), api.Succeeded, apimodel.Now()
		}
	}
	return status, last
}

// heldBy returns the status that Argo writes when a workflow, or one of its nodes, holds the lock. It is nil if there is no
// lock.
func (c sharedLimit) heldBy(workflow, nodeID string) *api.SynchronizationStatus {
	holder := namespace + "/" + workflow
	if c.OnSteps {
		holder += "/" + nodeID
	}
	var status api.SynchronizationStatus
	switch c.Kind {
	case "mutex":
		status.Mutex.Holding = []api.MutexHolding{{Mutex: namespace + "/Mutex/m", Holder: holder}}
	case "semaphore":
		status.Semaphore.Holding = []api.SemaphoreHolding{{Semaphore: namespace + "/ConfigMap/limits/s", Holders: []string{holder}}}
	default:
		return nil
	}
	return &status
}

func (w *world) argosPod(wf *api.Workflow, n *api.Node) *corev1.Pod {
	var finalizers []string
	// Nobody takes Argo's finalizer off a pod whose workflow is deleted before it has been taken over.
	if w.plan.Actions == 0 {
		finalizers = some(w.random, 30, api.ArgoFinalizer)
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: wf.Namespace, Name: wf.PodName(n), Finalizers: finalizers,
			Labels:          map[string]string{api.LabelWorkflow: wf.Name, api.LabelCompleted: "false"},
			Annotations:     map[string]string{api.AnnotationNodeID: n.ID, api.AnnotationNodeName: n.Name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: api.APIVersion, Kind: api.KindWorkflow, Name: wf.Name, UID: wf.UID}},
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
			{Name: waitContainer, Image: "argoexec", Command: []string{"argoexec", "wait"}},
			{
				Name: "main", Image: "i", Command: []string{"/var/run/argo/argoexec", "emissary", "--", "c"},
				Env: []corev1.EnvVar{{Name: "WRITE", Value: smallOutput},
					{Name: "ARGO_TEMPLATE", Value: `{"outputs":{"parameters":[{"name":"out"}]}}`}},
			},
		}},
	}
}

// deliverArgosOutputs does the work of Argo's wait container.
func (w *world) deliverArgosOutputs(ph *podHistory) {
	w.putTaskResult(ph, fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,`+
		`"labels":{%q:%q,"workflows.argoproj.io/report-outputs-completed":"true"},`+
		`"ownerReferences":[{"apiVersion":%q,"kind":"Workflow","name":%[4]q,"uid":%[6]q}]},`+
		`"outputs":{"parameters":[{"name":"out","value":%q}]}}`,
		ph.key.Namespace, ph.nodeID, api.LabelWorkflow, ph.owner.Name, api.APIVersion, ph.owner.UID, ph.result.Output))
}
