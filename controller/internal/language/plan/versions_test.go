package plan

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestSingularLocksAreListedAfterMergingAndStoredAsWritten(t *testing.T) {
	const semaphore = `{configMapKeyRef: {name: c, key: k}}`
	lib := library(t, map[string]string{
		"whole": `
entrypoint: a
synchronization: {mutex: {name: shared}, semaphore: ` + semaphore + `}
templateDefaults: {synchronization: {mutexes: [{name: default}]}}
templates: [{name: a, steps: [[{name: s, templateRef: {name: part, template: b}}]]}]`,
		"part": `
templates:
- name: b
  synchronization: {mutex: {name: b}}
  steps: [[{name: s, inline: {suspend: {}, synchronization: {mutex: {name: default}}}}]]`,
	})
	cfg := &config.Config{WorkflowDefaults: toJSON(t, `spec: {synchronization: {mutexes: [{name: all}]}}`)}
	wf := workflow(t, `{workflowTemplateRef: {name: whole}, synchronization: {mutex: {name: own}}}`)

	for _, lib := range []Library{lib, nil} { // As it starts, and then from what was stored.
		p := mustCompile(t, wf, cfg, lib)
		wantJSON(t, p.Spec.Synchronization, `{mutexes: [{name: all}, {name: own}], semaphores: [`+semaphore+`]}`)
		b := mustResolve(t, p, Scope{Name: "part"}, spec.Step{Template: "b"}, lib)
		wantJSON(t, b.Synchronization, `{mutexes: [{name: default}, {name: b}]}`)
		wantJSON(t, p.Inline(b, "s").Synchronization, `{mutexes: [{name: default}]}`)
		persist(p, wf)
		wf.Status.Phase = api.Running
	}
	wantJSON(t, parseObject(wf.Status.StoredWorkflowTemplateSpec)["synchronization"],
		`{mutex: {name: own}, mutexes: [{name: all}], semaphore: `+semaphore+`}`)
	wantJSON(t, parseObject(wf.Status.StoredTemplates["namespaced/part/b"])["synchronization"], `{mutex: {name: b}}`)
	wantJSON(t, wf.Status.StoredTemplates["namespaced/part/inline/s"], `{suspend: {}, synchronization: {mutex: {name: default}}}`)
}

func TestWhatArgo3StoredIsRead(t *testing.T) {
	const written = `
entrypoint: a
podPriority: 0
volumeClaimTemplates: [{metadata: {name: v, clusterName: ""}, status: {resizeStatus: ""}}]
templates: [{name: a, priority: 0, suspend: {}, memoize: {key: k, maxAge: "", cache: {configMap: {name: c}}}}]`
	wf := workflow(t, `{workflowTemplateRef: {name: lib}}`)
	wf.Status.Phase = api.Running
	wf.Status.StoredWorkflowTemplateSpec = toJSON(t,
		strings.Replace(written, "{name: c}", `{name: c, key: ""}`, 1)+"\nworkflowTemplateRef: {name: lib}")

	cfg := &config.Config{TemplateReferencing: config.ReferencingSecure, Settings: config.Settings{StrictFields: true}}
	p := mustCompile(t, wf, cfg, nil)
	wantJSON(t, mustResolve(t, p, Scope{}, spec.Step{Template: "a"}, nil).Memoize.Cache, `{configMap: {name: c}}`)
	_, faults := p.Verify(library(t, map[string]string{"lib": written}))
	wantFaults(t, faults)

	wf = workflow(t, strings.Replace(written, "{name: c}", `{name: c, key: k, optional: false}`, 1))
	wantFaults(t, Lint(wf, cfg.Settings, Submitted, nil), "warning: spec.templates[0].memoize.cache.configMap.key: this field is ignored")
}

func TestSingularSchedule(t *testing.T) {
	for text, want := range map[string][]string{
		`schedule: "0 3 * * *"`:                           nil,
		`schedule: "0 3 * * *", schedules: ["0 3 * * *"]`: nil,
		`schedule: "", schedules: ["0 3 * * *"]`:          nil,
		`schedule: "@hourly", schedules: ["0 3 * * *"]`:   {"warning: spec.schedule: schedule is ignored"},
	} {
		start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		c, faults := ReadCron(&metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(start)}, toJSON(t, `{timezone: UTC, `+text+`}`),
			time.UTC, config.Settings{})
		wantFaults(t, faults, want...)
		if next := c.ScheduleSet.Next(start); !next.Equal(start.Add(3*time.Hour)) || c.Schedule() != "CRON_TZ=UTC 0 3 * * *" {
			t.Errorf("%s: the next slot is %v, and the annotation %q", text, next, c.Schedule())
		}
	}
	_, faults := ReadCron(&metav1.ObjectMeta{}, toJSON(t, `schedule: often`), time.UTC, config.Settings{})
	wantFaults(t, faults, "spec.schedule: cron schedule often is malformed")
}

func TestArgo3FollowsScheduleWhereBothFormsAreSet(t *testing.T) {
	var settings config.Settings
	settings.Argo.HasSingularFields = true
	c, faults := ReadCron(&metav1.ObjectMeta{}, toJSON(t, `{schedule: "0 3 * * *", schedules: ["@hourly"]}`), time.UTC, settings)
	wantFaults(t, faults, "warning: spec.schedules: schedules is ignored")
	wantJSON(t, c.Schedules, `["0 3 * * *"]`)
}
