package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// errNoSuchRepository says that a reference finds no ConfigMap, or no key in it.
var errNoSuchRepository = errors.New("failed to find any artifact repository")

// setStore tells a pod's request where its artifacts and its log go. Most steps have neither, and cost no request.
func (s *scope) setStore(r *pod.Request) error {
	p, t := s.p, r.Template
	if t.ArchiveLocation.Complete() {
		r.Store, r.ArchiveLogs = t.ArchiveLocation, isTrue(t.ArchiveLocation.ArchiveLogs)
		return nil
	}
	hasLog := t.NodeType() == api.TypePod
	r.ArchiveLogs = hasLog && isTrue(cmp.Or(cmp.Or(t.ArchiveLocation, &storage.Location{}).ArchiveLogs, p.plan.Spec.ArchiveLogs))
	mayAskForLogs := p.wf.Status.ArtifactRepositoryRef != nil || p.cfg.ArtifactRepository.ArchivesLogs() || p.cfg.HasRepositories[p.wf.Namespace]
	if !r.ArchiveLogs && !needsRepository(t) && (!hasLog || !mayAskForLogs) {
		return nil
	}
	repository, err := p.repository()
	if err != nil {
		return err
	}
	r.ArchiveLogs = r.ArchiveLogs || hasLog && repository.ArchivesLogs()
	folder := repository.Location()
	if folder == nil && repository.Plugin != nil && (r.ArchiveLogs || needsRepository(t)) {
		return errors.New("the artifact repository's plugin must have a name, and its configuration and keyFormat must be text")
	}
	r.Store, err = expr.ExpandTree(folder, s.env("artifactRepository"))
	return err
}

func needsRepository(t *spec.Template) bool {
	incomplete := func(a storage.Artifact) bool { return !a.Complete() }
	return slices.ContainsFunc(t.Inputs.Artifacts, incomplete) || slices.ContainsFunc(t.Outputs.Artifacts, incomplete) ||
		t.Data != nil && t.Data.Source.ArtifactPaths != nil && !t.Data.Source.ArtifactPaths.Complete()
}

// checkRepository reports whether the repository that the workflow names, if any, is known.
func (p *pass) checkRepository() bool {
	if p.plan.Spec.ArtifactRepositoryRef == nil {
		return true
	}
	_, err := p.repository()
	if errors.Is(err, errNotYet) {
		p.stopIfBlocked()
	} else if err != nil {
		p.abort(api.Error, "failed to resolve artifact repository: "+err.Error())
	}
	return err == nil
}

// repository returns the workflow's. The first call settles it, in the status, where Argo Server looks too.
func (p *pass) repository() (*storage.Repository, error) {
	if status := p.wf.Status.ArtifactRepositoryRef; status != nil && status.Repository != nil {
		return status.Repository, nil
	}
	ref, err := expr.ExpandTree(p.plan.Spec.ArtifactRepositoryRef, p.newScope(nil).env("artifactRepositoryRef"))
	if err != nil {
		return nil, err
	}
	status, err := p.readRepository(p.wf.Namespace, *cmp.Or(ref, &storage.RepositoryRef{}))
	switch {
	case !errors.Is(err, errNoSuchRepository):
	case ref == nil:
		status, err = &storage.RepositoryStatus{Default: true, Repository: cmp.Or(p.cfg.ArtifactRepository, &storage.Repository{})}, nil
	case p.cfg.ArgoNamespace != "":
		status, err = p.readRepository(p.cfg.ArgoNamespace, *ref)
	}
	if err != nil {
		return nil, err
	}
	p.wf.Status.ArtifactRepositoryRef, p.out.Changed = status, true
	return status.Repository, nil
}

func (p *pass) readRepository(namespace string, ref storage.RepositoryRef) (*storage.RepositoryStatus, error) {
	ref.ConfigMap = cmp.Or(ref.ConfigMap, storage.RepositoriesConfigMap)
	need := Need{Kind: NeedConfigMap, Namespace: namespace, Name: ref.ConfigMap}
	answer, ok := p.ask(Request{Need: need})
	if !ok {
		return nil, errNotYet
	}
	if err := need.failure(answer); err != nil {
		return nil, err
	}
	if answer.ConfigMap == nil {
		return nil, fmt.Errorf("%w: there is no ConfigMap %q", errNoSuchRepository, ref.ConfigMap)
	}
	ref.Key = cmp.Or(ref.Key, answer.ConfigMap.Annotations[storage.AnnotationDefaultRepository])
	text, found := answer.ConfigMap.Data[ref.Key]
	if !found {
		return nil, fmt.Errorf("%w: ConfigMap %q has no key %q", errNoSuchRepository, ref.ConfigMap, ref.Key)
	}
	status := &storage.RepositoryStatus{RepositoryRef: ref, Namespace: namespace, Repository: &storage.Repository{}}
	// The text itself is decoded once it is known to be small, since that takes a number for a string.
	_, err := yamltext.ToJSON([]byte(text))
	if err == nil {
		err = yaml.Unmarshal([]byte(text), status.Repository)
	}
	if err != nil {
		return nil, fmt.Errorf("key %q of ConfigMap %q is no artifact repository: %w", ref.Key, ref.ConfigMap, err)
	}
	return status, nil
}

// holdForCollection adds the finalizer before a pod starts whose artifacts are to be deleted.
func (p *pass) holdForCollection(r *pod.Request) {
	rule := p.plan.Spec.ArtifactGC
	collected := r.ArchiveLogs && rule.StrategyFor(nil) != "" ||
		slices.ContainsFunc(r.Template.Outputs.Artifacts, func(a storage.Artifact) bool { return rule.StrategyFor(a.GC) != "" })
	// The API server takes no new finalizer once deletion has begun.
	if collected && !p.cfg.Switches.KeepArtifacts && p.wf.DeletionTimestamp == nil && !slices.Contains(p.wf.Finalizers, api.FinalizerArtifactGC) {
		p.wf.Finalizers, p.out.Changed = append(slices.Clip(p.wf.Finalizers), api.FinalizerArtifactGC), true
		// Argo's clients read this as soon as the workflow has finished, without a check for nil.
		p.wf.Status.ArtifactGCStatus = cmp.Or(p.wf.Status.ArtifactGCStatus, &storage.GCStatus{})
	}
}
