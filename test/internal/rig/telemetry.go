package rig

import (
	"sync"
	"syscall"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"oarlock.dev/oarlock/internal/collector"
)

// Traced replaces the replicas, for one test, with three that export their spans, and returns a function that
// gives all that have arrived. Variables are more of their environment.
func (f *Fleet) Traced(t *testing.T, variables ...string) (spans func() []*tracepb.Span) {
	t.Helper()
	var mu sync.Mutex
	var all []*tracepb.Span
	endpoint, stop, err := collector.Start("grpc", collector.Handlers{Span: func(s *tracepb.Span) {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, s)
	}})
	Check(t, err)
	t.Cleanup(stop)
	stopAndSetEnv := func(env []string) {
		running := f.Running()
		for _, r := range running {
			_ = r.Signal(syscall.SIGTERM) // It fails only if the replica has ended.
		}
		for _, r := range running {
			<-r.Done()
		}
		f.env = env
	}
	stopAndSetEnv(append(variables, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint))
	t.Cleanup(func() { stopAndSetEnv(nil) })
	Check(t, f.restore(t.Context()))
	return func() []*tracepb.Span {
		mu.Lock()
		defer mu.Unlock()
		return all
	}
}
