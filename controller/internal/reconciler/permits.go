package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// permitMemory is what is kept between passes of a workflow that has to do with permits.
type permitMemory struct {
	account *locks.WorkflowLocks
	// grantedAt is the version from which a pass was given a grant and then failed. Its commit
	// may yet land, for as long as the workflow has that version.
	grantedAt string
	// restoringSince is kept for locks.Chore: it is when the shard began to wait for its workflows' permits.
	restoringSince time.Time
}

// permitPass is what one pass knows of permits.
type permitPass struct {
	// wishes and priority are those of the latest Step.
	wishes   []permit.Request
	priority int32
	// firstGrant says that it was this pass that set grantedAt.
	firstGrant bool
}

func (p *pass) openAccount() *locks.WorkflowLocks {
	if p.account == nil {
		p.account = p.Term.Permits.ForWorkflow(p.key)
	}
	return p.account
}

func isForPermits(r engine.Request) bool { return r.Kind == engine.NeedPermits }

// acquire answers all the wishes of the latest Step at once.
func (p *pass) acquire(ctx context.Context, f *facts) error {
	running, _ := p.podPermits()
	_, hasMark := permit.MarkOf(&p.loaded.snapshot.ObjectMeta)
	request := locks.Request{
		Priority: p.priority, Created: f.wf.CreationTimestamp.Time, Requests: p.wishes,
		Marked: hasMark, Running: running, Limit: p.limitReader(),
	}
	reply, err := p.openAccount().Acquire(ctx, request)
	if errors.Is(err, locks.ErrUnmarked) {
		if err = p.commit(ctx, f); err == nil {
			request.Marked = true
			reply, err = p.account.Acquire(ctx, request)
		}
	}
	if err != nil {
		return err
	}
	// A wish that comes back later in the pass has to be put in its queue again.
	maps.DeleteFunc(f.answers, func(need engine.Need, _ engine.Answer) bool { return need.Kind == engine.NeedPermits })
	for _, wish := range p.wishes {
		verdict := reply.Verdicts[wish.Holder]
		f.answers[engine.Need{Kind: engine.NeedPermits, Name: wish.Holder}] = engine.Answer{Verdict: verdict}
		if version := p.loaded.snapshot.ResourceVersion; verdict.Granted && p.grantedAt != version {
			p.grantedAt, p.firstGrant = version, true
		}
	}
	if p.unanswered = p.unanswered || reply.Retry; reply.Poll > 0 {
		p.wakeAt(p.now.Add(reply.Poll))
	}
	return nil
}

// limitReader returns a locks.Request's Limit, which reads each ConfigMap once.
func (p *pass) limitReader() func(context.Context, permit.Lock) (int, error) {
	type read struct {
		configMap *corev1.ConfigMap
		err       error
	}
	reads := map[string]read{}
	return func(ctx context.Context, lock permit.Lock) (int, error) {
		switch namespace, kind, name := lock.Parts(); kind {
		case permit.Parallelism:
			return p.cfg.ParallelismIn(namespace), nil
		case permit.Semaphore:
			name, key, _ := strings.Cut(name, "/")
			r, done := reads[namespace+"/"+name]
			if !done {
				r.configMap, r.err = p.API.GetConfigMap(ctx, namespace, name)
				reads[namespace+"/"+name] = r
			}
			return semaphoreLimit(r.configMap, r.err, key)
		}
		return 1, nil
	}
}

func semaphoreLimit(configMap *corev1.ConfigMap, err error, key string) (int, error) {
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return 0, locks.Fault(err.Error())
	case err != nil:
		return 0, errors.New(store.Cause(err))
	}
	text, found := configMap.Data[key]
	if !found {
		return 0, locks.Fault(fmt.Sprintf("Sync configuration key '%s' not found in ConfigMap", key))
	}
	// The value is not shown, since a workflow may name a ConfigMap that its author cannot read.
	limit, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, locks.Fault(fmt.Sprintf("key '%s' of ConfigMap %s is not a whole number of 0 or more", key, configMap.Name))
	}
	return int(limit), nil
}

// settlePermits makes etcd agree with the committed workflow, if there is one, and with its pods.
func (p *pass) settlePermits(ctx context.Context) error {
	if (p.loaded == nil || !marked(p.loaded.snapshot)) && p.account == nil && !p.Term.Permits.Concerns(p.key) {
		return nil
	}
	if p.firstGrant {
		p.grantedAt = ""
	}
	standing := p.permitStanding()
	if p.openAccount().NeedsAudit(standing) {
		if err := p.audit(ctx); err != nil {
			return err
		}
		standing = p.permitStanding()
	}
	err := p.account.Sync(ctx, standing)
	if _, overQuota := errors.AsType[locks.QuotaError](err); overQuota || errors.Is(err, locks.ErrBehind) {
		p.unanswered, err = true, nil
	}
	return err
}

func (p *pass) permitStanding() locks.Usage {
	var s locks.Usage
	s.InUse, s.Gated = p.podPermits()
	if p.loaded != nil && !finished(p.loaded.doc.Workflow) {
		s.InUse = append(s.InUse, permit.RecordOf(p.loaded.doc.Workflow).Held()...)
		s.Requests, s.Unsure = p.wishes, p.grantedAt == p.loaded.snapshot.ResourceVersion
	}
	return s
}

// audit rules out that an earlier owner has done more with the workflow than this one knows,
// or ever will: the stamp voids its commits, and the list shows the pods of those that landed.
func (p *pass) audit(ctx context.Context) error {
	open := p.loaded != nil && !finished(p.loaded.doc.Workflow)
	if open && !p.isStamped() {
		encoding, err := p.stamped(ctx, newLedger(p.loaded.doc.Workflow, p.Term))
		if err == nil {
			err = p.put(ctx, encoding)
		}
		if err != nil {
			p.loaded = nil
			return err
		}
	}
	pods, err := p.API.ListPods(ctx, p.key)
	if err != nil {
		return fmt.Errorf("listing the pods that may hold permits: %w", err)
	}
	for _, pod := range pods {
		if known := p.pods[pod.Name]; occupies(pod, p.now) && (known == nil || known.UID != pod.UID) && p.found(pod) {
			p.wakeAt(p.now)
		}
	}
	p.account.Audited()
	return nil
}

func (p *pass) podPermits() (running, behindGate []permit.Permit) {
	return permitsOnPods(p.pods, p.gone, p.now)
}

// permitsOnPods returns the permits of the pods that may run, by whether they have passed their gate.
func permitsOnPods(pods map[string]*corev1.Pod, gone map[string]bool, now time.Time) (running, behindGate []permit.Permit) {
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		switch pod := pods[name]; {
		case gone[name] || !occupies(pod, now):
		case api.Gated(pod):
			behindGate = append(behindGate, permit.OnPod(&pod.ObjectMeta)...)
		default:
			running = append(running, permit.OnPod(&pod.ObjectMeta)...)
		}
	}
	return running, behindGate
}

func marked[T interface{ GetAnnotations() map[string]string }](object T) bool {
	return object.GetAnnotations()[api.AnnotationPermits] != ""
}
