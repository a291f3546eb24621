package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/store"
)

var templateResources = map[engine.NeedKind]store.Resource{
	engine.NeedTemplate:        store.WorkflowTemplates,
	engine.NeedClusterTemplate: store.ClusterWorkflowTemplates,
}

// reply is what came of one need.
type reply struct {
	engine.Answer
	report *wire.Report
}

func destroys(request engine.Request) bool {
	return request.Kind == engine.DeletePVC || request.Kind == engine.DeletePDB || request.Kind == engine.DeleteReports
}

// answer fetches or does what the engine needs.
func (p *pass) answer(ctx context.Context, f *facts, requests []engine.Request) error {
	// What a deletion rests on must be stored first, and stored as this term's.
	if slices.ContainsFunc(requests, destroys) && (p.dirty || !p.isStamped()) {
		if err := p.commit(ctx, f); err != nil {
			return err
		}
	}
	requests = p.answerMemos(ctx, f, requests)
	if slices.ContainsFunc(requests, isForPermits) {
		if err := p.acquire(ctx, f); err != nil {
			return err
		}
		requests = slices.DeleteFunc(requests, isForPermits)
	}
	replies := make([]reply, len(requests))
	if err := p.each(len(requests), func(i int) error {
		replies[i] = p.fulfil(ctx, requests[i])
		return nil
	}); err != nil {
		return err
	}
	for i, request := range requests {
		f.record(request.Need, replies[i])
		p.unanswered = p.unanswered || replies[i].Err != "" && !replies[i].Permanent
	}
	return nil
}

func (f *facts) record(need engine.Need, r reply) {
	f.answers[need] = r.Answer
	if r.report != nil {
		f.reports[need.Name] = r.report
	}
}

func (p *pass) fulfil(ctx context.Context, request engine.Request) reply {
	switch request.Kind {
	case engine.NeedBaseline:
		return p.findBaseline(ctx)
	case engine.NeedImage:
		return reply{Answer: p.Env.Image(ctx, request.Image)}
	case engine.NeedTemplate, engine.NeedClusterTemplate:
		// A template made a moment before its workflow may not have come by the watch yet.
		if watched := p.Env.Template(templateResources[request.Kind], p.key.Namespace, request.Name); watched != nil {
			return templateReply(watched)
		}
	case engine.EnsurePVC:
		return written(p.API.EnsurePVC(ctx, request.PVC))
	case engine.EnsurePDB:
		return written(p.API.EnsurePDB(ctx, request.PDB))
	case engine.DeletePVC:
		return written(p.API.DeletePVC(ctx, p.key, request.Name, p.cfg.Switches.KeepClaimProtection || p.claimInUse(request.Name)))
	case engine.DeletePDB:
		return written(p.API.DeletePDB(ctx, p.key, request.Name))
	case engine.DeleteReports:
		return written(p.API.DeleteTaskResults(ctx, p.key))
	}
	return read(ctx, p.API, p.key.Namespace, request.Need)
}

// read answers a need for an object by a live read.
func read(ctx context.Context, reader store.Reader, namespace string, need engine.Need) reply {
	if namespace = cmp.Or(need.Namespace, namespace); need.Kind == engine.NeedPlugins {
		list, err := reader.ListPlugins(ctx, namespace)
		r := written(err)
		r.ConfigMaps = list
		return r
	}
	if len(content.IsPathSegmentName(need.Name)) > 0 || need.Name == "" {
		return reply{Answer: engine.Answer{NotFound: true}}
	}
	switch need.Kind {
	case engine.NeedConfigMap:
		configMap, err := reader.GetConfigMap(ctx, namespace, need.Name)
		if err != nil {
			return unread(err)
		}
		return reply{Answer: engine.Answer{ConfigMap: configMap}}
	case engine.NeedServiceAccount:
		account, err := reader.GetServiceAccount(ctx, namespace, need.Name)
		if err != nil {
			r := unread(err)
			// Most pods do well without it, so a missing right must not hold them up.
			r.Permanent = r.Permanent || apierrors.IsForbidden(err)
			return r
		}
		return reply{Answer: engine.Answer{Account: account}}
	case engine.NeedReport:
		result, err := reader.Get(ctx, store.TaskResults, namespace, need.Name)
		if err != nil {
			return unread(err)
		}
		report, err := wire.ParseTaskResult(result.JSON)
		if err != nil {
			// It is not the helper's, so the pod's own has not arrived.
			return reply{Answer: engine.Answer{NotFound: true}}
		}
		return reply{report: report}
	case engine.NeedClusterTemplate:
		namespace = ""
	}
	template, err := reader.Get(ctx, templateResources[need.Kind], namespace, need.Name)
	if err != nil {
		r := unread(err)
		// A namespaced install has no right to these, and nobody is about to grant it.
		r.Permanent = r.Permanent || namespace == "" && apierrors.IsForbidden(err)
		return r
	}
	return templateReply(template)
}

func templateReply(o *store.Object) reply {
	template := &api.WorkflowTemplate{}
	if err := json.Unmarshal(o.JSON, template); err != nil {
		return reply{Answer: engine.Answer{Err: fmt.Sprintf("decoding template %s: %v", o.Name, err), Permanent: true}}
	}
	return reply{Answer: engine.Answer{Template: template}}
}

func unread(err error) reply {
	if apierrors.IsNotFound(err) {
		return reply{Answer: engine.Answer{NotFound: true}}
	}
	return written(err)
}

func written(err error) reply {
	if err == nil {
		return reply{}
	}
	return reply{Answer: engine.Answer{Err: store.Cause(err), Permanent: store.Permanent(err)}}
}

// readNewReports fetches the task results of open nodes that have changed, for their progress.
// A failure is let pass: a report that decides a node is asked for by the engine.
func (p *pass) readNewReports(ctx context.Context, f *facts) {
	p.mu.Lock()
	ids := slices.Sorted(maps.Keys(p.newReports))
	p.newReports = nil
	p.mu.Unlock()
	ids = slices.DeleteFunc(ids, func(id string) bool { return f.wf.Status.Nodes[id] == nil || f.wf.Status.Nodes[id].Phase.Finished() })

	replies := make([]reply, len(ids))
	_ = p.each(len(ids), func(i int) error {
		replies[i] = read(ctx, p.API, p.key.Namespace, engine.Need{Kind: engine.NeedReport, Name: ids[i]})
		return nil
	})
	for i, id := range ids {
		if replies[i].report != nil {
			f.reports[id] = replies[i].report
		}
	}
}
