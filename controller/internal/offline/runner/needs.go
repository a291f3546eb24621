package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/limits"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// ImageCommand stands for the command of an image, which only its registry knows.
const ImageCommand = "<the image's entrypoint>"

// standInPlugin lets a plugin template have a pod where no plugin is installed.
var standInPlugin = corev1.ConfigMap{Data: map[string]string{"sidecar.container": "{name: plugin, image: plugin, ports: [{containerPort: 1}]}"}}

// A MemoKey names an entry of a memoization cache.
type MemoKey struct{ Cache, Key string }

// provide answers what the engine has asked for in one round.
func (c *Cluster) provide(w *Workflow, needs []engine.Request, answers map[engine.Need]engine.Answer) {
	// Saves come first, so that a read in the same round finds them.
	for _, need := range needs {
		if need.Kind == engine.SaveMemo {
			c.memos[MemoKey{need.Name, need.Key}] = need.Memo
			delete(answers, engine.Need{Kind: engine.NeedMemo, Name: need.Name, Key: need.Key})
		}
	}
	for _, need := range needs {
		answers[need.Need] = c.answer(cmp.Or(need.Namespace, w.Namespace), need.Need)
	}
	if slices.ContainsFunc(needs, func(r engine.Request) bool { return r.Kind == engine.NeedPermits }) {
		for holder, verdict := range c.judge(w) {
			answers[engine.Need{Kind: engine.NeedPermits, Name: holder}] = engine.Answer{Verdict: verdict}
		}
	}
}

// answer lets every write succeed.
func (c *Cluster) answer(namespace string, need engine.Need) (a engine.Answer) {
	switch need.Kind {
	case engine.NeedTemplate, engine.NeedClusterTemplate:
		a.Template = c.Objects.Template(namespace, plan.Ref{Name: need.Name, Cluster: need.Kind == engine.NeedClusterTemplate})
		a.NotFound = a.Template == nil
	case engine.NeedConfigMap:
		a.ConfigMap = c.Objects.ConfigMap(namespace, need.Name)
		a.NotFound = a.ConfigMap == nil
	case engine.NeedPlugins:
		if a.ConfigMaps = c.Objects.Plugins(namespace); len(a.ConfigMaps) == 0 && namespace == c.Config.ArgoNamespace {
			a.ConfigMaps = []corev1.ConfigMap{standInPlugin}
		}
	case engine.NeedImage:
		a.Image = config.Image{Entrypoint: []string{ImageCommand}}
	case engine.NeedMemo:
		a.Memo = c.memos[MemoKey{need.Name, need.Key}]
	case engine.NeedServiceAccount, engine.NeedReport:
		a.NotFound = true
	}
	return a
}

// judge returns the verdicts on a workflow's requests for permits.
func (c *Cluster) judge(asker *Workflow) map[string]permit.Verdict {
	var all []locks.Contender
	at := 0
	for _, w := range c.open {
		if w == asker {
			at = len(all)
		}
		all = append(all, locks.Contender{
			Rank: permit.Rank{Priority: w.decision.Priority, Created: w.CreationTimestamp.Unix(), Namespace: w.Namespace, Name: w.Name},
			Held: permit.RecordOf(w.Workflow).Held(), Requests: w.decision.LockRequests,
		})
	}
	c.work += contenderCost * len(all)
	return locks.Judge(all, at, c.limit)
}

// limit gives a database semaphore one permit, since its limit is in no file.
func (c *Cluster) limit(lock permit.Lock) (int, error) {
	namespace, kind, path := lock.Parts()
	switch {
	case c.Permits > 0:
		return c.Permits, nil
	case kind == permit.Parallelism:
		return c.Config.ParallelismIn(namespace), nil
	case kind != permit.Semaphore:
		return 1, nil
	}
	name, key, _ := strings.Cut(path, "/")
	if configMap := c.Objects.ConfigMap(namespace, name); configMap != nil {
		return limits.In(configMap, key)
	}
	return 0, fmt.Errorf("configmaps %q not found", name)
}
