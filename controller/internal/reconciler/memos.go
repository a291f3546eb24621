package reconciler

import (
	"context"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
)

// Memos are the caches of memoized templates. Their errors are the API server's.
type Memos interface {
	Load(ctx context.Context, cache string, keys []string, now time.Time) (map[string]*engine.Memo, error)
	Save(ctx context.Context, cache string, entries map[string]*engine.Memo) error
}

func isMemo(r engine.Request) bool { return r.Kind == engine.NeedMemo || r.Kind == engine.SaveMemo }

// answerMemos serves the requests for caches, and returns the others. However wide a fan-out
// is, it saves to each cache once, and then reads it once.
func (p *pass) answerMemos(ctx context.Context, f *facts, requests []engine.Request) []engine.Request {
	if !slices.ContainsFunc(requests, isMemo) {
		return requests
	}
	saves, loads := map[string]map[string]*engine.Memo{}, map[string][]string{}
	for _, r := range requests {
		switch r.Kind {
		case engine.SaveMemo:
			if saves[r.Name] == nil {
				saves[r.Name] = map[string]*engine.Memo{}
			}
			saves[r.Name][r.Key] = r.Memo
		case engine.NeedMemo:
			loads[r.Name] = append(loads[r.Name], r.Key)
		}
	}
	record := func(need engine.Need, memo *engine.Memo, err error) {
		r := written(err)
		r.Memo = memo
		f.record(need, r)
		p.unanswered = p.unanswered || err != nil && !r.Permanent
	}
	for _, cache := range slices.Sorted(maps.Keys(saves)) {
		err := p.Memos.Save(ctx, cache, saves[cache])
		for key := range saves[cache] {
			record(engine.Need{Kind: engine.SaveMemo, Name: cache, Key: key}, nil, err)
			// What an earlier round read is out of date.
			delete(f.answers, engine.Need{Kind: engine.NeedMemo, Name: cache, Key: key})
		}
	}
	for _, cache := range slices.Sorted(maps.Keys(loads)) {
		found, err := p.Memos.Load(ctx, cache, loads[cache], p.now)
		for _, key := range loads[cache] {
			record(engine.Need{Kind: engine.NeedMemo, Name: cache, Key: key}, found[key], err)
		}
	}
	return slices.DeleteFunc(slices.Clone(requests), isMemo)
}
