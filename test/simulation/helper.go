package simulation

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

const helper = "oarlock-exec"

// deliverOutputs does the helper's work as a wrapped step exits. It writes the stored formats
// with code of its own, so a change to them that old pods would not survive fails here.
func (w *world) deliverOutputs(l *life) {
	if l.byArgo {
		w.deliverArgosOutputs(l)
	}
	if l.variable("OARLOCK_TASK") == "" {
		return
	}
	result, output := quote(l.result.Stdout), quote(l.result.Output)
	framed, listed := "", ""
	if l.archivesLog() {
		framed, listed = `,"artifacts":["main-logs"]`, `,"artifacts":[{"name":"main-logs"}]`
	}
	if !w.plan.LargeOutputs {
		l.message = fmt.Sprintf(`oarlock-report/1 {"result":%s,"parameters":{"out":%s}%s}`+"\n", result, output, framed)
		return
	}
	p, wf := l.pod, l.owner
	object := fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%q:%q,%q:%q},`+
		`"annotations":{"oarlock.dev/pod":%[7]q,"oarlock.dev/outputs-of":%[7]q},`+
		`"ownerReferences":[{"apiVersion":%q,"kind":"Workflow","name":%[4]q,"uid":%[9]q}]},`+
		`"message":"","outputs":{"result":%s,"parameters":[{"name":"out","value":%s}]%s}}`,
		p.Namespace, l.nodeID, api.LabelWorkflow, wf.Name, api.LabelShard, l.shard, p.UID, api.APIVersion, wf.UID, result, output, listed)
	w.putTaskResult(l, object)
}

func (w *world) putTaskResult(l *life, object []byte) {
	key := apimodel.Key{Resource: apimodel.TaskResults, Namespace: l.key.Namespace, Name: l.nodeID}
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
