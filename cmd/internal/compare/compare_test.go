package compare

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/runtest"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

func compared(a, b runtest.DAG) Report { return Runs(Side{Run: a.Run()}, Side{Run: b.Run()}) }

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func times(r Report) (lines []string) {
	for _, d := range r.Time {
		lines = append(lines, fmt.Sprintf("%s %s %+g %v critical=%t", d.Step, d.Stage, d.ExtraSeconds, d.Causes, d.Critical))
	}
	return append(lines, fmt.Sprintf("%+g, of which other %+g", r.ExtraSeconds, r.OtherSeconds))
}

func changes(lists ...[]Change) (lines []string) {
	text := func(value *string) string {
		if value == nil {
			return "none"
		}
		return *value
	}
	for _, list := range lists {
		for _, c := range list {
			lines = append(lines, c.Name+": "+text(c.Before)+" > "+text(c.After))
		}
	}
	return lines
}

func jsonOf(t *testing.T, text string) json.RawMessage {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

func TestBothWaitsAreNamed(t *testing.T) {
	waited := runtest.New("b")
	waited.Wait("", 0, runtest.Part{Stage: timeline.Lock, Seconds: 20, Cause: "mutex db"})
	waited.Task("load", 20, runtest.Part{Stage: timeline.Starting, Seconds: 15, Cause: "no Secret"}, runtest.Runs(5))
	quick, plain := runtest.New("a"), runtest.New("a")
	quick.Task("load", 0, runtest.Part{Stage: timeline.Starting, Seconds: 1}, runtest.Runs(5))
	plain.Task("load", 0, runtest.Part{Stage: breakdown.Unknown, Seconds: 6})

	expect(t, times(compared(quick, waited)),
		" lock +20 [{mutex db 20}] critical=true", "load starting +14 [{no Secret 15}] critical=true", "+34, of which other +0")
	expect(t, times(compared(waited, quick)),
		" lock -20 [{mutex db 20}] critical=true", "load starting -14 [{no Secret 15}] critical=true", "-34, of which other +0")
	expect(t, times(compared(plain, waited)),
		" lock +20 [{mutex db 20}] critical=true", "load starting +15 [{no Secret 15}] critical=true", "load unknown -1 [] critical=true", "+34, of which other +0")
	expect(t, times(compared(waited, waited)), "+0, of which other +0")
}

func TestAStepThatComesOntoThePathIsChargedWithItsGain(t *testing.T) {
	a, b := runtest.New("a"), runtest.New("b")
	a.Task("x", 0, runtest.Runs(10))
	a.Task("y", 0, runtest.Runs(8))
	b.Task("x", 0, runtest.Part{Stage: timeline.Quota, Seconds: 3, Cause: "pods"}, runtest.Runs(10))
	b.Task("y", 0, runtest.Runs(25))
	expect(t, times(compared(a, b)), "y running +17 [] critical=true", "x quota +3 [{pods 3}] critical=false", "+15, of which other -2")
}

func TestItemsCountAsOneStep(t *testing.T) {
	a, b := runtest.New("a"), runtest.New("b")
	a.Task("work(0:monday)", 0, runtest.Runs(2))
	a.Task("publish", 2, runtest.Runs(1))
	b.Task("work(0:tuesday)", 0, runtest.Runs(2))
	b.Fail(b.Task("work(1:wednesday)", 2, runtest.Runs(4)), "OOMKilled")
	r := compared(a, b)
	expect(t, times(r), "work running +4 [] critical=true", "publish running -1 [] critical=true", "+3, of which other +0")
	var got []string
	for _, o := range r.Steps {
		got = append(got, fmt.Sprintf("%s: %s > %s: %s", o.Step, o.Before, o.After, o.Message))
	}
	expect(t, got, "work: 1 succeeded > 1 failed, 1 succeeded: OOMKilled", "publish: 1 succeeded > : ")
}

func TestSpecsAreComparedByName(t *testing.T) {
	a, b := runtest.New("a"), runtest.New("b")
	a.Spec = jsonOf(t, `
arguments: {parameters: [{name: tag, value: v1}, {name: size, value: 1}, {name: gone, value: ""}]}
templates:
- {name: main, steps: [[{name: one, template: work}], [{name: two, template: work}]]}
- {name: work, container: {image: "app:{{ workflow.parameters.tag }}", env: [{name: A, value: x}, {name: B, value: b}]}, sidecars: [{name: db, image: "pg:15"}]}`)
	// This one is as Argo's programs write it.
	b.Spec = jsonOf(t, `
parallelism: 2
arguments: {parameters: [{name: size, value: "1"}, {name: tag, value: v2}]}
templates:
- name: work
  inputs: {}
  container: {name: "", resources: {}, image: "app:{{ workflow.parameters.tag }}", env: [{name: B, value: b}, {name: A, value: z}]}
  sidecars: [{name: db, image: "pg:16"}]
- {name: main, metadata: {}, steps: [[{name: one, template: work, arguments: {}}, {name: two, template: work}]]}
- {name: rest, suspend: {}}`)
	r := compared(a, b)
	expect(t, changes(r.Parameters), "gone:  > none", "tag: v1 > v2")
	expect(t, changes(r.Images), "work: app:v1 > app:v2", "work[db]: pg:15 > pg:16")
	expect(t, changes(r.Templates), "main.steps: one, then two > one and two", `rest: none > {"name":"rest","suspend":{}}`, "work.container.env[A].value: x > z")
	expect(t, changes(r.Settings), "parallelism: none > 2")
}

func TestWhatWasStoredIsCompared(t *testing.T) {
	run := func(name, version string) runtest.DAG {
		d := runtest.New(name)
		main := `{name: main, script: {image: sh, source: ` + version + `}}`
		d.Spec = jsonOf(t, `{workflowTemplateRef: {name: etl}, arguments: {parameters: [{name: day, value: `+name+`}]}}`)
		d.Status.StoredWorkflowTemplateSpec = jsonOf(t, `{templates: [`+main+`], arguments: {parameters: [{name: day}, {name: mode, value: `+version+`}]}}`)
		d.Status.StoredTemplates = map[string]json.RawMessage{
			"namespaced/etl/main": jsonOf(t, main),
			"cluster/lib/load":    jsonOf(t, `{name: load, container: {image: "load:{{inputs.parameters.tag}}"}}`),
			"cluster/lib/" + name: jsonOf(t, `{container: {image: reached-only-here}}`),
			storedParameters:      jsonOf(t, `{inputs: {parameters: [{name: mapped, value: `+version+`}]}}`),
		}
		n := d.Task("load", 0, runtest.Runs(1))
		n.TemplateRef = &api.TemplateRef{Name: "lib", Template: "load", ClusterScope: true}
		n.Inputs = &api.Inputs{Parameters: []api.Parameter{{Name: "tag", Value: new(api.Text(version))}}}
		return d
	}
	r := compared(run("a", "old"), run("b", "new"))
	expect(t, changes(r.Parameters, r.Images, r.Templates, r.Settings),
		"day: a > b", "mapped: old > new", "mode: old > new", "cluster/lib/load: load:old > load:new", "main.script.source: old > new")
}

func TestATagThatHasMoved(t *testing.T) {
	side := func(digests ...string) Side {
		d := runtest.New("w")
		d.Spec = jsonOf(t, `templates: [{name: work, container: {image: "app:latest"}}]`)
		id := d.Task("work", 0, runtest.Runs(1)).ID
		s := Side{Run: d.Run()}
		for _, digest := range digests {
			pod := corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", ImageID: "app@" + digest}}}}
			pod.Annotations = map[string]string{api.AnnotationNodeID: id}
			s.Pods = append(s.Pods, pod)
		}
		return s
	}
	expect(t, changes(Runs(side("sha256:1"), side("sha256:2")).Images), "work: app:latest@sha256:1 > app:latest@sha256:2")
	expect(t, changes(Runs(side(), side("sha256:2")).Images))
}

func TestAnySpecCanBeCompared(t *testing.T) {
	specs := []string{``, `null`, `[1]`, `{"templates":7,"arguments":[]}`, `{"templates":[null,3,{"steps":[3,[null]],"sidecars":[1],"container":2}]}`,
		`{"arguments":{"parameters":[null,{"value":{}}]},"x":` + strings.Repeat(`{"x":`, 5000) + "1" + strings.Repeat("}", 5001)}
	for _, before := range specs {
		for _, after := range specs {
			a, b := runtest.New("a"), runtest.New("b")
			a.Spec, b.Spec = json.RawMessage(before), json.RawMessage(after)
			r := compared(a, b)
			if got := changes(r.Parameters, r.Images, r.Templates, r.Settings); before == after && got != nil {
				t.Errorf("%s differs from itself: %q", before, got)
			}
			if r.Parameters == nil || r.Inputs == nil || r.Images == nil || r.Templates == nil || r.Settings == nil || r.Steps == nil || r.Time == nil || r.Caveats == nil {
				t.Errorf("a list is null in %+v", r)
			}
		}
	}
}

func TestALoopOffThePathCountsAllItsWaves(t *testing.T) {
	run := func(name string, each float64) runtest.DAG {
		d := runtest.New(name)
		d.Task("long", 0, runtest.Runs(110))
		for i := range 10 {
			d.Task(fmt.Sprintf("work(%d)", i), float64(i)*each, runtest.Runs(each))
		}
		return d
	}
	r := compared(run("a", 10), run("b", 12))
	expect(t, times(r), "work running +20 [] critical=true", "+10, of which other -10")
	if d := r.Time[0]; d.BeforeCount != 10 || d.AfterCount != 10 {
		t.Errorf("%+v", d)
	}
}

func TestInputsAreCompared(t *testing.T) {
	run := func(day string, inputs ...string) runtest.DAG {
		d := runtest.New(day)
		d.Spec = jsonOf(t, `arguments: {parameters: [{name: day, value: `+day+`}]}`)
		for _, input := range inputs {
			step, value, _ := strings.Cut(input, "=")
			d.Task(step, 0, runtest.Runs(1)).Inputs = &api.Inputs{Parameters: []api.Parameter{{Name: "in", Value: new(api.Text(value))}}}
		}
		return d
	}
	r := compared(
		run("mon", "a=mon", "load=10", "same=1", "work(0)=x", "work(1)=y", "unreached=1"),
		run("tue", "a=tue", "load=9000", "same=1", "work(0)=z", "work(1)=x"))
	expect(t, changes(r.Inputs), "load[in]: 10 > 9000", "work[in]: x\ny > x\nz", "a[in]: mon > tue")
}

func TestAStepThatCallsAnotherTemplateShowsItsImage(t *testing.T) {
	run := func(version string) runtest.DAG {
		d := runtest.New(version)
		d.Status.StoredTemplates = map[string]json.RawMessage{"namespaced/lib-" + version + "/load": jsonOf(t, `container: {image: "etl:`+version+`"}`)}
		d.Task("load", 0, runtest.Runs(1)).TemplateRef = &api.TemplateRef{Name: "lib-" + version, Template: "load"}
		return d
	}
	expect(t, changes(compared(run("1"), run("2")).Images), "load: etl:1 > etl:2")
}

func TestAMissOfTheCacheShows(t *testing.T) {
	a, b := runtest.New("a"), runtest.New("b")
	a.Task("build", 0).Memoization = &api.Memoization{Hit: true}
	b.Task("build", 0, runtest.Runs(60)).Memoization = &api.Memoization{}
	if steps := compared(a, b).Steps; len(steps) != 1 || fmt.Sprint(steps[0].Before, " > ", steps[0].After) != "1 cached > 1 succeeded" {
		t.Error(steps)
	}
}

func TestUnreadNodesAreNotTakenForStepsThatDidNotRun(t *testing.T) {
	a, b := runtest.New("a"), runtest.New("b")
	a.Task("load", 0, runtest.Runs(5))
	b.Task("load", 0, runtest.Runs(9))
	b.Status.Nodes, b.Status.OffloadNodeStatusVersion = nil, "fnv:1"
	r := compared(a, b)
	expect(t, times(r), "+4, of which other +4")
	expect(t, r.Caveats, "After: The nodes are in the database, and have not been read.")
	if shares := b.Run().Shares(); len(r.Steps) > 0 || shares[0].Stage != breakdown.Unknown {
		t.Error(r.Steps, shares)
	}
}

func TestAnImageThatOnlyThePodsKnow(t *testing.T) {
	side := func(image string) Side {
		d := runtest.New("w")
		d.Spec = jsonOf(t, `templates: [{name: work, container: {image: "app:{{=sprig.trim(inputs.parameters.tag)}}"}}]`)
		pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "wait", Image: "helper" + image}, {Name: "main", Image: image}}}}
		pod.Annotations = map[string]string{api.AnnotationNodeID: d.Task("work", 0, runtest.Runs(1)).ID}
		return Side{d.Run(), []corev1.Pod{pod}}
	}
	expect(t, changes(Runs(side("app:1"), side("app:2")).Images), "work: app:1 > app:2")
	expect(t, changes(Runs(side("app:1"), side("app:1")).Images))
}
