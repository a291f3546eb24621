package reconciler

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/engine"
)

// Baselines answers an engine.NeedBaseline, soon, and with nil if it cannot.
type Baselines interface {
	Find(ctx context.Context, wf *metav1.ObjectMeta) *engine.Baseline
}

func (p *pass) findBaseline(ctx context.Context) reply {
	p.baseline = p.Baselines.Find(ctx, &p.loaded.doc.Workflow.ObjectMeta)
	return reply{Answer: engine.Answer{Baseline: p.baseline}}
}

func (p *pass) recallBaseline(f *facts) {
	if p.baseline != nil {
		f.answers[engine.Need{Kind: engine.NeedBaseline}] = engine.Answer{Baseline: p.baseline}
	}
}
