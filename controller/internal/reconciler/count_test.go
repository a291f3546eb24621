package reconciler

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

func TestAWorkflowShowsOnlySoManyRealTimeGauges(t *testing.T) {
	for room, refused := range map[int]bool{1: true, 2: false} {
		o := submit(t).claim()
		o.work()
		const gauge = `{"name": %q, "help": "h", "gauge": {"realtime": true, "value": "{{workflow.duration}}"}}`
		o.patch(fmt.Sprintf(`{"spec": {"metrics": {"prometheus": [`+gauge+","+gauge+`]}}}`, "first", "second"))
		// These stand for the gauges of a large fan-out.
		o.operator.memoryOf(o.key).realtime = map[string][]metrics.Custom{o.nodeID("a"): make([]metrics.Custom, maxRealtime-room)}
		o.work()
		if stored := string(o.request(http.MethodGet, "", "")); strings.Contains(stored, errTooManyRealtime.Error()) != refused {
			t.Errorf("with room for %d of two gauges: %s", room, stored)
		}
	}
}
