package reconciler

import (
	"context"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/store"
)

var baselineNeed = engine.Need{Kind: engine.NeedBaseline}

func isForPermits(r engine.Request) bool { return r.Kind == engine.NeedPermits }
func isMemo(r engine.Request) bool       { return r.Kind == engine.NeedMemo || r.Kind == engine.SaveMemo }

func isDeletion(r engine.Request) bool {
	return r.Kind == engine.DeletePVC || r.Kind == engine.DeletePDB || r.Kind == engine.DeleteReports
}

// A provider fetches or does what the engine needs, apart from permits, and records the answers in the facts.
type provider struct {
	api       store.API
	env       Environment
	cfg       *config.Config
	memos     Memos
	baselines Baselines
	view      *view
	requeue   *requeue
}

// record stores a reply. If the need may yet succeed, the engine waits, and asks again in a later reconcile.
func (p *provider) record(f *facts.Facts, need engine.Need, reply facts.Reply) {
	f.Record(need, reply)
	if reply.Err != "" && !reply.Permanent {
		p.requeue.retry = true
	}
}

// answerMemos answers the needs that are for memoization caches. However wide a fan-out is, it saves to each cache once,
// and then reads it once.
func (p *provider) answerMemos(ctx context.Context, f *facts.Facts, needs []engine.Request) {
	saves, loads := map[string]map[string]*engine.Memo{}, map[string][]string{}
	for _, need := range needs {
		switch need.Kind {
		case engine.SaveMemo:
			if saves[need.Name] == nil {
				saves[need.Name] = map[string]*engine.Memo{}
			}
			saves[need.Name][need.Key] = need.Memo
		case engine.NeedMemo:
			loads[need.Name] = append(loads[need.Name], need.Key)
		}
	}
	for _, cache := range slices.Sorted(maps.Keys(saves)) {
		reply := facts.ReplyOf(p.memos.Save(ctx, cache, saves[cache]))
		for key := range saves[cache] {
			p.record(f, engine.Need{Kind: engine.SaveMemo, Name: cache, Key: key}, reply)
			// What an earlier round read is out of date.
			delete(f.Answers, engine.Need{Kind: engine.NeedMemo, Name: cache, Key: key})
		}
	}
	for _, cache := range slices.Sorted(maps.Keys(loads)) {
		found, err := p.memos.Load(ctx, cache, loads[cache], p.view.now)
		reply := facts.ReplyOf(err)
		for _, key := range loads[cache] {
			reply.Memo = found[key]
			p.record(f, engine.Need{Kind: engine.NeedMemo, Name: cache, Key: key}, reply)
		}
	}
}

// answerOthers answers the needs that are for neither caches nor permits, side by side.
func (p *provider) answerOthers(ctx context.Context, wf *api.Workflow, f *facts.Facts, needs []engine.Request) error {
	needs = slices.DeleteFunc(slices.Clone(needs), func(need engine.Request) bool { return isMemo(need) || isForPermits(need) })
	replies := make([]facts.Reply, len(needs))
	err := each(p.env, len(needs), func(i int) error {
		replies[i] = p.answer(ctx, wf, needs[i])
		return nil
	})
	if err != nil {
		return err
	}
	for i, need := range needs {
		p.record(f, need.Need, replies[i])
	}
	return nil
}

func (p *provider) answer(ctx context.Context, wf *api.Workflow, need engine.Request) facts.Reply {
	key := p.view.key
	switch need.Kind {
	case engine.NeedBaseline:
		return facts.Reply{Answer: engine.Answer{Baseline: p.baselines.Find(ctx, &wf.ObjectMeta)}}
	case engine.NeedImage:
		return facts.Reply{Answer: p.env.Image(ctx, need.Image)}
	case engine.NeedTemplate, engine.NeedClusterTemplate:
		// A template that was created a moment before its workflow may not have come by the watch yet. It is then read live.
		if watched := p.env.Template(facts.TemplateResources[need.Kind], key.Namespace, need.Name); watched != nil {
			return facts.TemplateReply(watched)
		}
	case engine.EnsurePVC:
		return facts.ReplyOf(p.api.EnsurePVC(ctx, need.PVC))
	case engine.EnsurePDB:
		return facts.ReplyOf(p.api.EnsurePDB(ctx, need.PDB))
	case engine.DeletePVC:
		keepProtection := p.cfg.Switches.KeepPVCProtection || pvcInUse(p.view.Pods, need.Name)
		return facts.ReplyOf(p.api.DeletePVC(ctx, key, need.Name, keepProtection))
	case engine.DeletePDB:
		return facts.ReplyOf(p.api.DeletePDB(ctx, key, need.Name))
	case engine.DeleteReports:
		return facts.ReplyOf(p.api.DeleteTaskResults(ctx, key))
	}
	return facts.Read(ctx, p.api, key.Namespace, need.Need)
}

// readReports fetches the task results of those of the nodes that are open, for their progress. A failure is ignored,
// since the engine asks for any report that decides a node.
func (p *provider) readReports(ctx context.Context, wf *api.Workflow, f *facts.Facts, nodeIDs []string) {
	nodes := wf.Status.Nodes
	nodeIDs = slices.DeleteFunc(nodeIDs, func(id string) bool { return nodes[id] == nil || nodes[id].Phase.Finished() })
	reports := make([]*wire.Report, len(nodeIDs))
	_ = each(p.env, len(nodeIDs), func(i int) (err error) {
		reports[i], _, err = store.GetReport(ctx, p.api, wf.Namespace, nodeIDs[i])
		return err
	})
	for i, id := range nodeIDs {
		if reports[i] != nil {
			f.Reports[id] = reports[i]
		}
	}
}
