package reconciler

import (
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestAPassedPermitIsPutBackOnlyOnceItsCommitCannotLand(t *testing.T) {
	record := permit.Record{Mark: permit.Mark{UID: "uid"}, Holding: map[string][]permit.Lock{"w-1": {"ns/Mutex/m"}}}
	w := &loaded{snapshot: &store.Object{}, wf: &api.Workflow{}}
	w.wf.Namespace, w.wf.Name, w.wf.UID, w.snapshot.ResourceVersion = "ns", "w", "uid", "7"
	w.wf.Annotations, w.wf.Status.Synchronization = map[string]string{api.AnnotationPermits: record.String()}, record.Status("ns", "w")
	for grantedAt, want := range map[string][]permit.Permit{"6": record.Held(), "7": nil} {
		p := permits{permitMemory: &permitMemory{grantedAt: grantedAt}, view: &view{}, exited: record.Held()}
		if got := p.usage(w).InUse; !slices.Equal(got, want) {
			t.Errorf("after a grant from version %s, %v are in use", grantedAt, got)
		}
	}
}
