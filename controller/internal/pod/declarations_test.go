package pod

import (
	"encoding/json"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

func TestDeclaredValuesStayOutOfMetadata(t *testing.T) {
	r := request(t, plain+`outputs:
  parameters: [{name: fixed, value: private$1}, {name: file, valueFrom: {path: /private, default: private}}]
  artifacts: [{name: own, path: /private, s3: {key: own}}, {name: placed, path: /private}]`, "")
	r.Store = decode[storage.Location](t, "s3: {endpoint: e, bucket: b, key: folder}")
	task := taskOf(t, build(t, r).Pod, mainName)
	// Several variables hold this, and one of them would end within a character.
	r.Template.Outputs.Artifacts[0].Path += strings.Repeat("漢", 50_000)
	built := build(t, r)
	p := built.Pod
	if text := p.ObjectMeta.String(); strings.Contains(text, "private") {
		t.Errorf("the metadata is %.2000s", text)
	}
	// This is what the API server does to text that is not UTF-8.
	if text, err := json.Marshal(p); err != nil || json.Unmarshal(text, p) != nil {
		t.Fatal(err)
	}
	for _, e := range []event{exits("main", 0), exits("wait", 0), succeeded} {
		e(p)
	}
	report := &wire.Report{Final: true, Artifacts: []string{"own", "placed"}}
	p.UID, report.PodUID = "uid", "uid"
	got := assess(t, p, report).Outputs
	same(t, []api.Text{*got.Parameters[0].Value, *got.Parameters[1].Value}, []api.Text{"private$1", "private"})
	same(t, []string{got.Artifacts[0].Path, got.Artifacts[1].Path}, []string{r.Template.Outputs.Artifacts[0].Path, "/private"})

	// The previous version reads the annotation and the report.
	var outline declarations
	if err := json.Unmarshal([]byte(p.Annotations[annotationLayout]), &outline); err != nil {
		t.Fatal(err)
	}
	same(t, []string{outline.Outputs[1].Name, outline.Artifacts[0].Key(), outline.Artifacts[1].Key()},
		[]string{"file", "own", "folder/placed.tgz"})
	same(t, task.Collect.Parameters[0], wire.Parameter{Name: "fixed", Default: new("private$1")})
}

func TestAFixedValueThatNoHelperReportsStaysInTheAnnotation(t *testing.T) {
	p := build(t, request(t, "http: {url: u}\noutputs: {parameters: [{name: p, value: v}]}", "")).Pod
	same(t, strings.Contains(p.Annotations[annotationLayout], `"outputs":[{"name":"p","value":"v"}]`), true)
}

func TestDeclarationsInTheAnnotationAreStillRead(t *testing.T) {
	p := podAfter(t, plain, exits("main", 0), succeeded)
	p.Annotations[annotationLayout] = `{"outputs":[{"name":"p","value":"v"}]}`
	same(t, assess(t, p, nil).Outputs.Parameters, []api.Parameter{{Name: "p", Value: new(api.Text("v"))}})
}

func TestLostDeclarationsAreAnError(t *testing.T) {
	p := podAfter(t, withOutput, exits("main", 0), succeeded)
	p.Spec.Containers[0].Env = nil
	if o := assess(t, p, nil); o.Phase != api.Error || !strings.Contains(o.Message, wire.EnvOutputs) {
		t.Errorf("the outcome is %+v", o)
	}
}
