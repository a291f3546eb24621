package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestCronBurst(t *testing.T) {
	count, err := strconv.Atoi(os.Getenv("OARLOCK_TEST_CRONS"))
	if err != nil {
		t.Skip("this waits for the clock and prints figures: run `make cron-burst`")
	}
	for _, dies := range []bool{false, true} {
		t.Run(fmt.Sprint("replica dies: ", dies), func(t *testing.T) {
			fleet := cluster.Fleet(t)
			// As in a real cluster. The embedded etcd is in the API server's process, which the burst saturates.
			fleet.OwnEtcd(t, 3)
			silenceEvents(t)
			burst(t, fleet, count, dies)
		})
	}
	t.Run("a client instead", func(t *testing.T) {
		silenceEvents(t)
		c, from := newCrons(t, cluster.Namespace(t)), time.Now()
		createMany(t, c.WorkflowAPI, count, "Workflow", "entrypoint: main, templates: ["+instant+"]")
		c.report(count, from)
	})
}

func burst(t *testing.T, fleet *rig.Fleet, count int, dies bool) {
	c := newCrons(t, cluster.Namespace(t))
	minute := time.Now().UTC().Add(time.Minute + time.Duration(count)*15*time.Millisecond).Truncate(time.Minute)
	schedule := minute.Format("4 15 2 1 *")
	c.create(count, fmt.Sprintf("schedules: [%q], timezone: UTC", schedule), "")
	c.awaitAll("each to be taken in", func(cron *unstructured.Unstructured) bool {
		return cron.GetAnnotations()[api.AnnotationLastSchedule] == "CRON_TZ=UTC "+schedule
	})
	if time.Now().After(minute) {
		t.Fatal("the machine is too slow: the minute came during the set-up")
	}
	if dies {
		killed := killOnCreate(fleet.Leader(t))
		defer func() { <-killed }()
	}
	time.Sleep(time.Until(minute))
	c.report(count, minute)
	c.awaitAll("every workflow to be counted", func(cron *unstructured.Unstructured) bool { return succeeded(cron) == 1 })
	if got := len(c.starts()); got != count || len(c.Names()) != count {
		t.Errorf("%d CronWorkflows made %d workflows, and ran %d", count, len(c.Names()), got)
	}
}

// report waits for a number of workflows to run and end, and prints how long after a moment they did.
func (c *crons) report(count int, from time.Time) {
	for seen := 0; seen < count; seen = len(c.starts()) {
		rig.Await(c.t, fmt.Sprint("more than ", seen, " workflows"), func() bool { time.Sleep(time.Second / 4); return len(c.starts()) > seen })
	}
	var end time.Time
	for _, name := range c.Names() {
		if at := c.Expect(name, api.Succeeded).Finished; at.After(end) {
			end = at
		}
	}
	starts := c.starts()
	after := func(t time.Time) time.Duration { return t.Sub(from).Round(10 * time.Millisecond) }
	c.t.Logf("%d workflows: the first started after %s, half after %s, all after %s (%.0f a second); all had ended after %s",
		count, after(starts[0]), after(starts[count/2]), after(starts[count-1]), float64(count)/after(starts[count-1]).Seconds(), after(end))
}
