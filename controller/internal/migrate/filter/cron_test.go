package filter

import (
	"encoding/json"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestArgoIsGivenADeadlineAsLongAsItsAbsence(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 10, 0, time.UTC)
	const created, ran = "2030-01-01T10:00:00Z", "status: {lastScheduledTime: '2030-01-01T11:59:00Z'}"
	for _, c := range []struct {
		name, annotations, rest string
		deadline                int64
		last, schedule          string
	}{
		{"has run", "", "spec: {}, " + ran, 50, "11:59:00", ""},
		{"has a deadline", "", "spec: {startingDeadlineSeconds: 0}, " + ran, 0, "11:59:00", ""},
		{"was decided by Oarlock", api.AnnotationDecided + ": '2030-01-01T12:00:00Z'", "spec: {}, " + ran, 10, "11:59:00", ""},
		{"has never run", "", "spec: {schedules: [a, b], timezone: UTC}", 50, "10:00:00", "CRON_TZ=UTC a,CRON_TZ=UTC b"},
		{"asks whether it has", "", "spec: {schedule: a, when: '{{= cronworkflow.lastScheduledTime == nil}}'}", 50, "00:00:00", ""},
	} {
		cron := &store.Object{}
		text := "{metadata: {creationTimestamp: '" + created + "', annotations: {" + c.annotations + "}}, " + c.rest + "}"
		if err := cron.UnmarshalJSON(must(yaml.YAMLToJSON([]byte(text)))); err != nil {
			t.Fatal(err)
		}
		var got cronFields
		if err := json.Unmarshal(must(withDeadline(cron, now.Add(-20*time.Second), now)), &got); err != nil {
			t.Fatal(err)
		}
		if *got.Spec.StartingDeadlineSeconds != c.deadline || got.Status.LastScheduledTime.UTC().Format(time.TimeOnly) != c.last ||
			got.Metadata.Annotations[api.AnnotationLastSchedule] != c.schedule {
			t.Errorf("one that %s: deadline %d in %+v", c.name, *got.Spec.StartingDeadlineSeconds, got)
		}
	}
}
