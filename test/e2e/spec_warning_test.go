package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestAScheduleForArgo3RunsAndWarnsOfItsUnknownField(t *testing.T) {
	c := newCrons(t, sideBySide(t))
	c.create(1, `schedule: "@every 1s", stopStrategy: {expression: "cronworkflow.succeeded >= 1"}`,
		"synchronization: {mutex: {name: m}}, ttlSecondsAfterFinished: 60")
	cron := c.awaitAll("a run to succeed", stopped)[0]
	expectText(t, "the CronWorkflow's status", fmt.Sprint(cron.Object["status"]), "spec.workflowSpec.ttlSecondsAfterFinished: unknown field")

	for _, kind := range []string{api.KindCronWorkflow, api.KindWorkflow} {
		rig.Await(t, "a warning about a "+kind, func() bool {
			events, err := cluster.Kube.CoreV1().Events(c.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + api.ConditionSpecWarning})
			rig.Check(t, err)
			return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
				return e.InvolvedObject.Kind == kind && e.Type == corev1.EventTypeWarning && strings.Contains(e.Message, "ttlSecondsAfterFinished")
			})
		})
	}
}
