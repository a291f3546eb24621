package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	hostile     = "hostile"
	instantSpec = `"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]`
)

// deep is, in a spec, as deep as the API server takes.
var deep = `"deep": ` + strings.Repeat("[", 9998) + strings.Repeat("]", 9998)

func TestHugeAndUndecodableObjectsHarmNobodyElse(t *testing.T) {
	a := newApart(t)
	_, err := a.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: hostile}}, metav1.CreateOptions{})
	rig.Check(t, err)
	deepSpec := `"spec": {` + instantSpec + ", " + deep + "}"

	// These are in the replica's first lists, and the rest come by its watches.
	a.create(hostile, "CronWorkflow", "deep", "", `"spec": {"schedules": ["@every 1s"], `+deep+"}")
	a.create(hostile, "Workflow", "finished", fmt.Sprintf(`, "labels": {%q: "true"}`, api.LabelCompleted), deepSpec)
	a.start(local.ReplicaOptions{})
	a.create(hostile, "WorkflowTemplate", "deep", "", deepSpec)
	for name, bad := range map[string]struct{ fields, cause string }{
		"deep":     {deepSpec, "deep"},
		"template": {`"spec": {"workflowTemplateRef": {"name": "deep"}}`, "deep"},
		"huge":     {`"spec": {` + instantSpec + `, "arguments": {"parameters": [{"name": "p", "value": "` + strings.Repeat("x", 1100<<10) + `"}]}}`, "size"},
		"bomb":     {`"spec": {` + instantSpec + `}, "status": {"compressedNodes": "` + gzipBomb() + `"}`, "compressedNodes"},
		"mistyped": {`"spec": {` + instantSpec + `}, "status": {"nodes": 7}`, "status.nodes"},
	} {
		a.create(hostile, "Workflow", name, "", bad.fields)
		if phase, message := a.awaitEnd(hostile, name); !phase.Unsuccessful() || !strings.Contains(message, bad.cause) {
			t.Errorf("%s ended %s, saying %.300q; want it refused for %q", name, phase, message, bad.cause)
		}
	}
	a.expectService()
	for line := range bytes.Lines(a.log()) {
		if bytes.Contains(line, []byte("exceeded max depth")) && !bytes.Contains(line, []byte("namespace="+hostile)) {
			t.Errorf("a list or a watch broke: %.500s", line)
		}
	}
}

// gzipBomb returns compressed nodes that come to 128 MiB, as streams that are joined.
func gzipBomb() string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(bytes.Repeat([]byte(" "), 1<<20)) // A buffer takes everything.
	_ = packer.Close()
	return base64.StdEncoding.EncodeToString(bytes.Repeat(packed.Bytes(), 128))
}

// expectService waits for another namespace's workflows to succeed and be collected, and for its schedule to start one.
func (a *apart) expectService() {
	const count = 8
	t, workflows := a.t, a.workflows(metav1.NamespaceDefault)
	a.create(metav1.NamespaceDefault, "CronWorkflow", "sound", "", `"spec": {"schedules": ["@every 1s"], "stopStrategy": {"expression": "cronworkflow.succeeded > 0"}, "workflowSpec": {`+instantSpec+"}}")
	for i := range count {
		a.create(metav1.NamespaceDefault, "Workflow", fmt.Sprint("sound-", i), "", `"spec": {`+instantSpec+`, "ttlStrategy": {"secondsAfterSuccess": 0}}`)
	}
	for i := range count {
		rig.Await(t, "a sound workflow to succeed and be collected", func() bool {
			_, err := workflows.Get(t.Context(), fmt.Sprint("sound-", i), metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
	rig.Await(t, "a scheduled workflow to succeed", func() bool {
		list, err := workflows.List(t.Context(), metav1.ListOptions{LabelSelector: api.LabelCronWorkflow + "=sound," + api.LabelPhase + "=Succeeded"})
		return err == nil && len(list.Items) > 0
	})
}
