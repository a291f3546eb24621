package simulation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

const helper = "oarlock-exec"

// deliverOutputs does what oarlock-exec does when a step exits. It writes the stored formats with its own code, so the
// simulation fails if the controller stops understanding what older pods write.
func (w *world) deliverOutputs(ph *podHistory) {
	if ph.byArgo {
		w.deliverArgosOutputs(ph)
	}
	if ph.variable("OARLOCK_TASK") == "" {
		return
	}
	result, output := quote(ph.result.Stdout), quote(ph.result.Output)
	framed, listed := "", ""
	if ph.archivesLog() {
		framed, listed = `,"artifacts":["main-logs"]`, `,"artifacts":[{"name":"main-logs"}]`
	}
	if !w.plan.LargeOutputs {
		ph.message = fmt.Sprintf(`oarlock-report/1 {"result":%s,"parameters":{"out":%s}%s}`+"\n", result, output, framed)
		return
	}
	p, wf := ph.pod, ph.owner
	object := fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%q:%q,%q:%q},`+
		`"annotations":{"oarlock.dev/pod":%[7]q,"oarlock.dev/outputs-of":%[7]q},`+
		`"ownerReferences":[{"apiVersion":%q,"kind":"Workflow","name":%[4]q,"uid":%[9]q}]},`+
		`"message":"","outputs":{"result":%s,"parameters":[{"name":"out","value":%s}]%s}}`,
		p.Namespace, ph.nodeID, api.LabelWorkflow, wf.Name, api.LabelShard, ph.shard, p.UID, api.APIVersion, wf.UID, result, output, listed)
	w.putTaskResult(ph, object)
}

func (w *world) putTaskResult(ph *podHistory, object []byte) {
	key := apimodel.Key{Resource: apimodel.TaskResults, Namespace: ph.key.Namespace, Name: ph.nodeID}
	if w.api.Get(key) == nil {
		w.create(helper, apimodel.TaskResults, object)
	} else {
		w.must(w.api.Patch(helper, key, types.MergePatchType, object))
	}
}

func (w *world) create(user, resource string, text []byte) {
	object, err := apimodel.ParseCustom(text)
	if err != nil {
		w.must(nil, err)
		return
	}
	w.must(w.api.Create(user, resource, object))
}

// patch applies a merge patch, which it formats, with no wait for the network.
func (w *world) patch(user string, key apimodel.Key, format string, args ...any) {
	w.must(w.api.Patch(user, key, types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

func (w *world) createConfigMap(namespace, name string, data map[string]string) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	w.must(w.api.Create(administrator, apimodel.ConfigMaps, &corev1.ConfigMap{ObjectMeta: meta, Data: data}))
}
