package engine

import (
	"maps"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// wishes is what one walk has asked for and not been granted.
type wishes struct {
	wished []permit.Request
	// wishers counts them by permit.SetKey.
	wishers map[string]int
	// holders names the holders of the locks among them, where a verdict has.
	holders map[permit.Lock][]string
}

// loadRecord reads the record of a workflow that has a mark or a status.synchronization. One
// that came with a copy, or outlived a finish, is of permits that this run does not hold.
func (r *Run) loadRecord() {
	if r.wf.Status.Synchronization == nil && r.wf.Annotations[api.AnnotationPermits] == "" {
		return
	}
	record := permit.RecordOf(r.wf)
	if _, retried := r.wf.Annotations[api.AnnotationFinished]; retried || record.UID == "" {
		r.recordChanged = true
		return
	}
	// One that Argo's controller wrote has yet to be marked.
	r.record, r.recordChanged = &record, r.wf.Annotations[api.AnnotationPermits] == ""
}

// ownRecord returns the workflow's record, and begins one if need be.
func (p *pass) ownRecord() *permit.Record {
	if p.record == nil {
		// One that gets this far needed no slot, or is about to say which.
		mark := permit.Mark{UID: p.wf.UID, Admitted: p.cfg.ParallelismIn("")+p.cfg.ParallelismIn(p.wf.Namespace) == 0}
		p.record, p.recordChanged = &permit.Record{Mark: mark, Holding: map[string][]permit.Lock{}}, true
	}
	return p.record
}

func (p *pass) holds(holder string) bool { return p.record != nil && p.record.Holding[holder] != nil }

// wish asks for a holder's locks, and records them if they are granted.
func (p *pass) wish(holder string, locks []permit.Lock) (_ permit.Verdict, answered bool) {
	record := p.ownRecord()
	answer, answered := p.ask(Request{Need: Need{Kind: NeedPermits, Name: holder}})
	if verdict := answer.Verdict; verdict.Granted {
		if holder != permit.Admission {
			record.Holding[holder], p.recordChanged = locks, true
		}
		return verdict, true
	}
	if p.wishers == nil {
		p.wishers, p.holders = map[string]int{}, map[permit.Lock][]string{}
	}
	p.wished = append(p.wished, permit.Request{Holder: holder, Locks: locks})
	p.wishers[permit.SetKey(locks)]++
	for _, lock := range locks {
		if names, known := answer.Verdict.Holders[lock]; known {
			p.holders[lock] = names
		}
	}
	return answer.Verdict, answered
}

// recordPermits lets go of what finished nodes held, and brings the status and the mark up to date.
func (p *pass) recordPermits() {
	if p.record != nil && p.finished() {
		p.record, p.recordChanged = nil, true
	}
	if p.record != nil {
		before := len(p.record.Holding)
		maps.DeleteFunc(p.record.Holding, func(holder string, _ []permit.Lock) bool {
			n := p.graph.Get(holder)
			return holder != permit.Workflow && (n == nil || n.Phase.Finished())
		})
		p.recordChanged = p.recordChanged || len(p.record.Holding) < before
		p.listWishes()
		p.recordWaiting()
	}
	if !p.recordChanged {
		return
	}
	p.recordChanged, p.out.Changed = false, true
	if p.record == nil {
		p.wf.Status.Synchronization, p.wf.Annotations = nil, maps.Clone(p.wf.Annotations)
		delete(p.wf.Annotations, api.AnnotationPermits)
		return
	}
	p.wf.Status.Synchronization = p.record.Status(p.wf.Namespace, p.wf.Name)
	p.setKey(&p.wf.Annotations, api.AnnotationPermits, p.record.String())
}

// listWishes leaves out those of nodes that have ended since they wished.
func (p *pass) listWishes() {
	for _, w := range p.wished {
		if n := p.graph.Get(w.Holder); n == nil || !n.Phase.Finished() {
			p.out.LockRequests = append(p.out.LockRequests, w)
		}
	}
	if len(p.out.LockRequests) > 0 && p.plan.Spec.Priority != nil {
		p.out.Priority = *p.plan.Spec.Priority
	}
}

// recordWaiting lists the locks that are waited for. Their holders are brought up to date only
// along with some other change, or each grant would rewrite every waiter.
func (p *pass) recordWaiting() {
	if len(p.out.Needs) > 0 {
		return
	}
	waiting := map[permit.Lock][]string{}
	for _, w := range p.out.LockRequests {
		for _, lock := range w.Locks {
			names, known := p.holders[lock]
			if !known {
				names = p.record.Waiting[lock]
			}
			if !lock.IsParallelism() {
				waiting[lock] = names
			}
		}
	}
	sameLocks := maps.EqualFunc(waiting, p.record.Waiting, func(_, _ []string) bool { return true })
	if !sameLocks || len(waiting) > 0 && (p.recordChanged || p.changed()) {
		p.record.Waiting, p.recordChanged = waiting, true
	}
}
