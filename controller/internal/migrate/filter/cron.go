package filter

import (
	"encoding/json"
	"strings"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// assumedOutage is how long Argo is taken to have been away when a filter starts, which knows nothing of the time before.
	assumedOutage = time.Minute
	// startAllowance is how long Argo may take from its list of CronWorkflows to scheduling the last of them.
	startAllowance = 30 * time.Second
	// annotationCaughtUp is only in the copy that Argo is shown, until Argo writes that copy's annotations back.
	annotationCaughtUp = "oarlock.dev/caught-up-at"
)

// nearScheduledTime reports whether a restart could fall on the full minute, when CronWorkflows are due.
func nearScheduledTime(now time.Time) bool { return now.Second() < 3 || now.Second() >= 50 }

// A catchUp has Argo start the run that fell due while it was away. Argo does that only for a CronWorkflow with
// startingDeadlineSeconds, so its list of them is given a deadline as long as the absence. No spec is ever written.
type catchUp struct {
	mu sync.Mutex
	// awaySince is when Argo last watched CronWorkflows.
	awaySince time.Time
	listed    bool
}

func newCatchUp(now time.Time) *catchUp { return &catchUp{awaySince: now.Add(-assumedOutage)} }

// beginWatch reports false if Argo has to list first. It could start no workflow while the filter was down.
func (c *catchUp) beginWatch() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed
}

func (c *catchUp) endWatch(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaySince = now
}

// list returns the editor of a list.
func (c *catchUp) list(now time.Time) editor {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = true
	since := c.awaySince
	return func(cron *store.Object) (json.RawMessage, error) { return withDeadline(cron, since, now) }
}

// cronFields are those that Argo's catching up depends on.
type cronFields struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Schedule                string   `json:"schedule,omitempty"`
		Schedules               []string `json:"schedules,omitempty"`
		Timezone                string   `json:"timezone,omitempty"`
		When                    string   `json:"when,omitempty"`
		StartingDeadlineSeconds *int64   `json:"startingDeadlineSeconds,omitempty"`
	} `json:"spec"`
	Status struct {
		LastScheduledTime metav1.Time `json:"lastScheduledTime,omitzero"`
	} `json:"status,omitzero"`
}

// schedule is the text by which Argo tells that a schedule has changed.
func (c cronFields) schedule() string {
	prefix := ""
	if c.Spec.Timezone != "" {
		prefix = "CRON_TZ=" + c.Spec.Timezone + " "
	}
	if c.Spec.Schedule != "" {
		return prefix + c.Spec.Schedule
	}
	return prefix + strings.Join(c.Spec.Schedules, ","+prefix)
}

// withDeadline returns a CronWorkflow for which Argo starts the latest run that was due after since. It leaves one alone
// whose author has set a deadline.
func withDeadline(cron *store.Object, since, now time.Time) (json.RawMessage, error) {
	var stored, patch cronFields
	if json.Unmarshal(cron.JSON, &stored) != nil || stored.Spec.StartingDeadlineSeconds != nil {
		return cron.JSON, nil //nolint:nilerr // Argo reports a CronWorkflow that it cannot read.
	}
	window := now.Sub(since) + startAllowance
	// What Oarlock has skipped stays skipped.
	if decided, err := time.Parse(time.RFC3339, cron.Annotations[api.AnnotationDecided]); err == nil {
		window = min(window, now.Sub(decided))
	}
	patch.Spec.StartingDeadlineSeconds = new(max(0, int64(window.Seconds())))
	// After catching up, Argo schedules a CronWorkflow only once that changes. This makes its write a change in any case.
	patch.Metadata.Annotations = map[string]string{annotationCaughtUp: now.UTC().Format(time.RFC3339Nano)}
	// Argo counts from the last run. Without one it is given the time of creation, unless `when` could tell the difference.
	if stored.Status.LastScheduledTime.IsZero() && !strings.Contains(stored.Spec.When, "lastScheduledTime") {
		patch.Status.LastScheduledTime = cron.CreationTimestamp
		patch.Metadata.Annotations[api.AnnotationLastSchedule] = stored.schedule()
	}
	text, _ := json.Marshal(patch) // It holds nothing that could fail.
	return jsonpatch.MergePatch(cron.JSON, text)
}
