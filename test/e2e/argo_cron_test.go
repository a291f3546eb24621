package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestArgoCron(t *testing.T) {
	program(t, "OARLOCK_TEST_ARGO")
	c := newCrons(t, sideBySide(t))
	file := filepath.Join(t.TempDir(), "cron.yaml")
	write := func(fields string) {
		rig.Check(t, os.WriteFile(file, fmt.Appendf(nil, "apiVersion: %s\nkind: CronWorkflow\nmetadata: {name: tick}\n"+
			"spec: {schedules: ['@every 2s'], workflowSpec: {entrypoint: main, templates: [%s]}, %s}", api.APIVersion, instant, fields), 0o600))
	}
	cron := func(args ...string) string {
		return string(argo(t, c.Namespace, nil, append([]string{"cron"}, args...)...))
	}

	write("")
	cron("lint", file)
	cron("create", file)
	c.awaitAll("a success", func(o *unstructured.Unstructured) bool { return succeeded(o) > 0 })
	cron("suspend", "tick")
	before := c.awaitAll("a skipped scheduled time", func(o *unstructured.Unstructured) bool {
		return strings.Contains(o.GetAnnotations()[api.AnnotationSkipped], "Suspended")
	})
	expectText(t, "argo cron get", cron("get", "tick"), "LastScheduledTime:")
	expectText(t, "argo cron list", cron("list"), "tick")
	cron("resume", "tick")
	c.awaitAll("more successes", func(o *unstructured.Unstructured) bool { return succeeded(o) > succeeded(&before[0])+1 })

	// Argo's update has no second try after a conflict, so the record is first brought to rest.
	_, err := c.api.Patch(t.Context(), "tick", types.MergePatchType, []byte(`{"spec":{"stopStrategy":{"expression":"true"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	c.awaitAll("the stop", stopped)
	write("stopStrategy: {expression: cronworkflow.succeeded > 0}")
	cron("update", file)
	c.awaitAll("a new start, and its stop", func(o *unstructured.Unstructured) bool { return stopped(o) && succeeded(o) > 0 })
	c.starts()
	cron("delete", "tick")
}
