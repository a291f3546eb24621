package schedules

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

// nightly is a CronWorkflow for 02:00, which was created on 1 March. Its times are days and hours of that month.
type nightly struct {
	spec, status, decided string
	skips                 []cron.Skip
	installed             installation
}

func march(text string) time.Time {
	at, err := time.Parse("2006-01-02 15:04:05", "2027-03-"+text)
	if err != nil {
		panic(err)
	}
	return at
}

func (n nightly) at(t *testing.T, now string) Schedule {
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{metadata: {namespace: ns, name: nightly, uid: u, generation: 1, creationTimestamp: "2027-03-01T00:00:00Z"},
		spec: {schedules: ["0 2 * * *"], %s}, status: {%s}}`, n.spec, n.status))
	object := &store.Object{}
	if err != nil || json.Unmarshal(text, object) != nil {
		t.Fatalf("cannot read %+v: %v", n, err)
	}
	if n.decided != "" {
		skips, _ := json.Marshal(n.skips)
		object.Annotations = map[string]string{
			api.AnnotationDecided: march(n.decided).Format(time.RFC3339), api.AnnotationLastSchedule: "0 2 * * *", api.AnnotationSkipped: string(skips),
		}
	}
	subject := cron.Subject{Object: object, CheckWorkflow: func(*plan.Cron) plan.Faults { return nil }}
	return evidence{Inspection: cron.Inspect(subject, config.Settings{}, march(now)), installed: n.installed, now: march(now)}.schedule()
}

func TestVerdictsThatDependOnTheTime(t *testing.T) {
	skipped := func(reason cron.Reason, from, to string) []cron.Skip {
		return []cron.Skip{{From: march(from), To: march(to), Reason: reason}}
	}
	const ran, first = `lastScheduledTime: "2027-03-02T02:00:00Z"`, "02 02:00:00"
	const active = ran + ", active: [{name: long, uid: l}]"
	argos := installation{sides: split.Sides{split.Others: {Phase: split.Argo}}}
	for _, c := range []struct {
		name string
		nightly
		now, want string
	}{
		{"not due", nightly{status: ran, decided: first}, "03 01:59:00", "Active"},
		{"just due", nightly{status: ran, decided: first}, "03 02:00:05", "Active"},
		{"late", nightly{status: ran, decided: first}, "03 02:00:30", "Active Overdue"},
		{"overdue", nightly{status: ran, decided: first}, "03 02:05:00", "Broken Overdue"},
		{"just created", nightly{}, "01 00:00:02", "Active"},
		{"never written", nightly{}, "01 00:05:00", "Broken Overdue"},
		{"suspended with nobody there", nightly{spec: "suspend: true", status: ran, decided: first}, "04 00:00:00", "Suspended Suspended Overdue"},
		{"replicas in another zone", nightly{status: `lastScheduledTime: "2027-03-02T07:00:00Z"`, decided: "02 07:00:00"}, "03 06:00:00", "Active"},
		{"no owner", nightly{status: ran, decided: first, installed: installation{owners: []install.Owner{{}}}}, "02 12:00:00", "Broken NoOwner"},
		{"missed once", nightly{decided: first, skips: skipped(cron.Missed, first, first)}, "02 12:00:00", "Active Missed"},
		{"missed twice", nightly{decided: first, skips: skipped(cron.Missed, "01 02:00:00", first)}, "02 12:00:00", "Broken Missed"},
		{"missed before it ran", nightly{status: ran, decided: first, skips: skipped(cron.Missed, "01 02:00:00", "01 02:00:00")}, "02 12:00:00", "Active"},
		{"resumed", nightly{decided: first, skips: skipped(cron.Suspended, first, first)}, "02 12:00:00", "Active Suspended"},
		{
			"waits within its deadline", nightly{spec: "concurrencyPolicy: Forbid, startingDeadlineSeconds: 3600", status: active, decided: first},
			"03 02:30:00", "Active Forbidden",
		},
		{
			"forbidden for long", nightly{spec: "concurrencyPolicy: Forbid", status: active, decided: "03 02:00:00", skips: skipped(cron.Forbidden, "03 02:00:00", "03 02:00:00")},
			"03 08:00:00", "Broken Forbidden",
		},
		{"new under Argo", nightly{installed: argos}, "01 01:00:00", "Active UnderArgo"},
		{"overdue under Argo", nightly{installed: argos}, "01 03:00:00", "Broken Overdue UnderArgo"},
		{"perhaps passed over by Argo", nightly{spec: "when: 1 == 2", installed: argos}, "01 03:00:00", "Active UnderArgo WhenFalse"},
	} {
		s := c.at(t, c.now)
		got := []string{s.State}
		for _, cause := range s.Causes {
			got = append(got, cause.Reason)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %+v, want %s", c.name, s, c.want)
		}
	}
}
