package metrics

import (
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/telemetry/tally"
)

// views returns the forms that a version of Argo gives to metrics, where those are not Argo 4's.
func views(version argoversion.Rules) map[string][]tally.View {
	byStatus := map[string]string{"phase": "status"}
	if version.WorkflowGaugeByStatus {
		return map[string][]tally.View{argo + "gauge": {{Name: argo + "gauge", RenamedLabels: byStatus}}}
	}
	if !version.OldMetrics {
		return nil
	}
	all := map[string][]tally.View{}
	for name, old := range map[string]tally.View{
		"gauge":             {Name: argo + "count", RenamedLabels: byStatus},
		"pods_gauge":        {Name: argo + "pods_count", RenamedLabels: byStatus},
		"queue_depth_gauge": {Name: argo + "queue_depth_count"},
		"pod_missing":       {Name: "argo_pod_missing"},
		"log_messages":      {Name: "log_messages"},
	} {
		// The new name stays, for Oarlock's own dashboard.
		all[argo+name] = []tally.View{{Name: argo + name}, old}
	}
	return all
}
