package engine_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

func TestShutdownOf(t *testing.T) {
	steps, all := engine.StoredShutdown{Steps: true}, engine.StoredShutdown{Steps: true, ExitHandlers: true}
	for _, c := range []struct {
		spec, stored string
		finalizers   []string
		want         engine.StoredShutdown
	}{
		{spec: `{}`},
		{spec: `"broken"`},
		{spec: `{"shutdown": "Terminate", "templates": 7}`, want: all},
		{spec: `{"shutdown": "Stop"}`, want: steps},
		{spec: `{"activeDeadlineSeconds": 0}`, stored: `{"activeDeadlineSeconds": 600}`, want: steps},
		{spec: `{}`, stored: `{"activeDeadlineSeconds": 60}`, want: steps},
		{spec: `{"activeDeadlineSeconds": 61}`, stored: `{"activeDeadlineSeconds": 1}`, want: engine.StoredShutdown{Deadline: epoch.Add(time.Second)}},
		{spec: `{}`, finalizers: []string{api.FinalizerArtifactGC}, want: all},
		{spec: `{}`, finalizers: []string{"example.com/awaits-its-end"}},
	} {
		wf := &api.Workflow{Spec: []byte(c.spec), Status: api.Status{StartedAt: metav1.NewTime(epoch.Add(-time.Minute)), StoredWorkflowTemplateSpec: []byte(c.stored)}}
		if wf.Finalizers = c.finalizers; c.finalizers != nil {
			wf.DeletionTimestamp = &wf.Status.StartedAt
		}
		if got := engine.ShutdownOf(wf, epoch); got != c.want {
			t.Errorf("%s over %s, with the finalizers %v: got %+v, want %+v", c.spec, c.stored, c.finalizers, got, c.want)
		}
	}
}
