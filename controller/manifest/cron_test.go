package manifest

import "testing"

func TestCronWorkflows(t *testing.T) {
	const (
		start = head + "kind: CronWorkflow\nmetadata: {name: c}\nspec:\n"
		body  = "\n  workflowSpec: {entrypoint: a, templates: [{name: a, suspend: {duration: '{{workflow.scheduledTime}}'}}]}"
		daily = "  schedules: ['@daily']\n  "
	)
	for text, want := range map[string][]string{
		daily + "timezone: Europe/Berlin" + body:                                     nil,
		"  suspend: true" + body:                                                     {"f:4:1: spec.schedules: cron workflow must have at least one schedule"},
		"  schedule: '@daily'" + body:                                                {"f:5:3: warning: spec.schedule: Argo 4 has dropped schedule"},
		"  schedules: ['@daily', '61 * * * *']" + body:                               {"f:5:25: spec.schedules[1]: cron schedule 61 * * * * is malformed"},
		"  schedules: ['0 0 30 2 *']" + body:                                         {"f:5:15: warning: spec.schedules[0]: cron schedule 0 0 30 2 * matches no date"},
		daily + "timezone: Mars/Olympus" + body:                                      {"f:6:3: spec.timezone: invalid timezone"},
		daily + "concurrencyPolicy: forbid" + body:                                   {"f:6:3: spec.concurrencyPolicy: 'forbid' is not a valid concurrencyPolicy"},
		daily + "startingDeadlineSeconds: -1" + body:                                 {"f:6:3: spec.startingDeadlineSeconds: "},
		daily + "when: '{{= 1 + }}'" + body:                                          {"f:6:3: spec.when: "},
		daily + "when: '{{cronworkflow.failed}} = 0'" + body:                         {"f:6:3: warning: spec.when: no workflow is ever started"},
		daily + "stopStrategy: {expression: ''}" + body:                              {"f:6:18: spec.stopStrategy.expression: "},
		daily + "workflowSpec: {entrypoint: b, templates: [{name: a, suspend: {}}]}": {"f:6:18: spec.workflowSpec.entrypoint: "},
	} {
		wantProblems(t, Lint(read(t, "f", start+text), Options{}), want...)
	}
}

func TestACronWorkflowMayRelyOnTheDefaults(t *testing.T) {
	docs := read(t, "f", head+`kind: CronWorkflow
metadata: {name: c}
spec: {schedules: ['@daily'], workflowSpec: {entrypoint: a, templates: [{name: a, suspend: {duration: '{{workflow.parameters.p}}'}}]}}`)
	if !Lint(docs, Options{}).Failed() {
		t.Error("a parameter that is given nowhere was accepted")
	}
	wantProblems(t, Lint(docs, Options{CronDefaults: []byte(`{"spec": {"arguments": {"parameters": [{"name": "p", "value": "1"}]}}}`)}))
}
