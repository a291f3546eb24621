// Package repository says where a workflow's artifacts and logs are stored, and keeps the workflow until artifact GC has
// deleted them.
package repository

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/values"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// errNoSuchRepository says that a reference finds no ConfigMap, or no key in it.
var errNoSuchRepository = errors.New("failed to find any artifact repository")

var errBadPlugin = errors.New("the artifact repository's plugin must have a name, and its configuration and keyFormat must be text")

// Finder finds the artifact repository of one workflow.
type Finder struct {
	Workflow *api.Workflow
	Spec     *spec.Workflow
	Config   *config.Config
	Vars     *vars.Sources
	Status   *status.Writer
	Asker    *need.Asker
}

// SetStore tells a pod's request where its artifacts and its log go. Most steps have neither, and cost no request.
// s is the scope of the pod's template.
func (f Finder) SetStore(r *pod.Request, s *vars.Scope) flow.Result {
	t, wf, cfg := r.Template, r.Workflow, f.Config
	if t.ArchiveLocation.Complete() {
		r.Store, r.ArchiveLogs = t.ArchiveLocation, values.IsTrue(t.ArchiveLocation.ArchiveLogs)
		return flow.Done
	}
	hasLog := t.NodeType() == api.TypePod
	own := cmp.Or(t.ArchiveLocation, &storage.Location{})
	r.ArchiveLogs = hasLog && values.IsTrue(cmp.Or(own.ArchiveLogs, f.Spec.ArchiveLogs))
	mayAskForLogs := wf.Status.ArtifactRepositoryRef != nil || cfg.ArtifactRepository.ArchivesLogs() || cfg.HasRepositories[wf.Namespace]
	if !r.ArchiveLogs && !needsRepository(t) && (!hasLog || !mayAskForLogs) {
		return flow.Done
	}
	repository, found := f.Find()
	if !found.IsDone() {
		return found
	}
	r.ArchiveLogs = r.ArchiveLogs || hasLog && repository.ArchivesLogs()
	folder := repository.Location()
	if folder == nil && repository.Plugin != nil && (r.ArchiveLogs || needsRepository(t)) {
		return flow.Failed(errBadPlugin)
	}
	var err error
	r.Store, err = expr.ExpandTree(folder, s.Env("artifactRepository"))
	return flow.DoneUnless(err)
}

func needsRepository(t *spec.Template) bool {
	incomplete := func(a storage.Artifact) bool { return !a.Complete() }
	return slices.ContainsFunc(t.Inputs.Artifacts, incomplete) || slices.ContainsFunc(t.Outputs.Artifacts, incomplete) ||
		t.Data != nil && t.Data.Source.ArtifactPaths != nil && !t.Data.Source.ArtifactPaths.Complete()
}

// Find returns the workflow's repository. The first call stores the choice in the status, where Argo Server looks too.
func (f Finder) Find() (*storage.Repository, flow.Result) {
	wf := f.Workflow
	if chosen := wf.Status.ArtifactRepositoryRef; chosen != nil && chosen.Repository != nil {
		return chosen.Repository, flow.Done
	}
	ref, err := expr.ExpandTree(f.Spec.ArtifactRepositoryRef, f.Vars.InSpec().Env("artifactRepositoryRef"))
	if err != nil {
		return nil, flow.Failed(err)
	}
	chosen, r := f.read(wf.Namespace, *cmp.Or(ref, &storage.RepositoryRef{}))
	switch {
	case !errors.Is(r.Err(), errNoSuchRepository):
	case ref == nil:
		chosen = &storage.RepositoryStatus{Default: true, Repository: cmp.Or(f.Config.ArtifactRepository, &storage.Repository{})}
		r = flow.Done
	case f.Config.ArgoNamespace != "":
		chosen, r = f.read(f.Config.ArgoNamespace, *ref)
	}
	if !r.IsDone() {
		return nil, r
	}
	f.Status.Update(func(wf *api.Workflow) { wf.Status.ArtifactRepositoryRef = chosen })
	return chosen.Repository, r
}

func (f Finder) read(namespace string, ref storage.RepositoryRef) (*storage.RepositoryStatus, flow.Result) {
	ref.ConfigMap = cmp.Or(ref.ConfigMap, storage.RepositoriesConfigMap)
	answer, r := f.Asker.Read(need.Need{Kind: need.ConfigMap, Namespace: namespace, Name: ref.ConfigMap})
	if !r.IsDone() {
		return nil, r
	}
	if answer.ConfigMap == nil {
		return nil, flow.Failed(fmt.Errorf("%w: there is no ConfigMap %q", errNoSuchRepository, ref.ConfigMap))
	}
	ref.Key = cmp.Or(ref.Key, answer.ConfigMap.Annotations[storage.AnnotationDefaultRepository])
	text, found := answer.ConfigMap.Data[ref.Key]
	if !found {
		return nil, flow.Failed(fmt.Errorf("%w: ConfigMap %q has no key %q", errNoSuchRepository, ref.ConfigMap, ref.Key))
	}
	chosen := &storage.RepositoryStatus{RepositoryRef: ref, Namespace: namespace, Repository: &storage.Repository{}}
	// ToJSON only proves that the text is small. The text itself is then decoded, since that takes a number for a string.
	_, err := yamltext.ToJSON([]byte(text))
	if err == nil {
		err = yaml.Unmarshal([]byte(text), chosen.Repository)
	}
	return chosen, flow.DoneUnless(err).Wrap(fmt.Sprintf("key %q of ConfigMap %q is no artifact repository: ", ref.Key, ref.ConfigMap))
}

// HoldForGC adds the finalizer before a pod starts whose artifacts are to be deleted.
func (f Finder) HoldForGC(r *pod.Request) {
	rule := f.Spec.ArtifactGC
	collected := r.ArchiveLogs && rule.StrategyFor(nil) != "" ||
		slices.ContainsFunc(r.Template.Outputs.Artifacts, func(a storage.Artifact) bool { return rule.StrategyFor(a.GC) != "" })
	// The API server takes no new finalizer once deletion has begun.
	mayAdd := r.Workflow.DeletionTimestamp == nil && !slices.Contains(r.Workflow.Finalizers, api.FinalizerArtifactGC)
	if collected && mayAdd && !f.Config.Switches.KeepArtifacts {
		f.Status.Update(func(wf *api.Workflow) {
			wf.Finalizers = append(slices.Clip(wf.Finalizers), api.FinalizerArtifactGC)
			// Argo's clients read this as soon as the workflow has finished, without a check for nil.
			wf.Status.ArtifactGCStatus = cmp.Or(wf.Status.ArtifactGCStatus, &storage.GCStatus{})
		})
	}
}
