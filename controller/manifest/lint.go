package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	kjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/internal/argoversion"
)

// Options say how Lint judges.
type Options struct {
	// Submit is for workflows that are about to run. Each parameter must then have a value,
	// and a shared template counts only as far as a workflow reaches into it.
	Submit bool
	// Local adds to Submit that the cluster pulls no images, so each container should have a command.
	Local bool
	// Lenient makes a warning of each fault that the controller would only warn of, such as an unknown field.
	Lenient bool
	// ArgoVersion, such as "3.6", decides where versions of Argo conflict. It is 4.1 by default.
	ArgoVersion string
	// Stored is for objects that come from a cluster, where there is no file for Fix to rewrite.
	Stored bool
	// CronDefaults are the controller's workflowDefaults, if they are known. They are laid under each CronWorkflow's workflowSpec.
	CronDefaults json.RawMessage
	// Namespace is that of the objects that name none. If it is empty, they fit any.
	Namespace string
	// Library, if set, is asked for each WorkflowTemplate or ClusterWorkflowTemplate that is
	// not among the documents. It returns the whole object, or nil if there is none.
	Library func(kind, namespace, name string) json.RawMessage
}

// Lint validates the Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates among
// the documents, and passes over other kinds. Problems are in the order of the files, then by line.
func Lint(docs []Document, options Options) Problems {
	l := linter{
		Options: options, shared: map[plan.Ref][]*Document{}, decoded: map[*Document]*api.WorkflowTemplate{},
		argoFiles: map[string]bool{}, called: map[*Document]bool{}, seen: map[Problem]bool{},
	}
	rules, err := argoversion.Parse(options.ArgoVersion)
	if err != nil {
		return Problems{{Cause: fmt.Sprintf("Argo version %q: %v", options.ArgoVersion, err)}}
	}
	l.settings = config.Settings{Argo: rules, StrictFields: !options.Lenient}
	order := map[string]int{}
	for i := range docs {
		d := &docs[i]
		if _, ok := order[d.File]; !ok {
			order[d.File] = len(order)
		}
		l.argoFiles[d.File] = l.argoFiles[d.File] || d.IsArgo()
		if d.Kind == api.KindWorkflowTemplate || d.Kind == api.KindClusterWorkflowTemplate {
			ref := plan.Ref{Cluster: d.Kind == api.KindClusterWorkflowTemplate, Name: d.Name}
			l.shared[ref] = append(l.shared[ref], d)
		}
	}
	for i := range docs {
		l.lint(&docs[i])
	}
	l.reportSharedErrors()
	slices.SortStableFunc(l.problems, func(a, b Problem) int {
		return cmp.Or(order[a.File]-order[b.File], a.Line-b.Line, a.Column-b.Column)
	})
	return l.problems
}

type linter struct {
	Options
	settings config.Settings
	shared   map[plan.Ref][]*Document
	decoded  map[*Document]*api.WorkflowTemplate
	// argoFiles are the files that hold an object to lint.
	argoFiles map[string]bool
	// called are the shared templates that another document refers to.
	called       map[*Document]bool
	sharedErrors []sharedError
	problems     Problems
	// seen holds each problem once, though every user of a shared template finds it.
	seen map[Problem]bool
}

func (l *linter) report(p Problem) {
	if !l.seen[p] {
		l.seen[p] = true
		l.problems = append(l.problems, p)
	}
}

func (l *linter) lint(d *Document) {
	if !l.checkKind(d) {
		return
	}
	if len(d.JSON) > maxObjectSize {
		l.report(d.problem("", fmt.Sprintf("as JSON the object is larger than the %d MiB that an API server accepts", maxObjectSize>>20)))
		return
	}
	obj := l.decode(d)
	l.checkMetadata(d, &obj.ObjectMeta)
	if !l.Submit && !l.Stored && !l.settings.Argo.HasSingularFields {
		l.warnOfOldForms(d)
	}

	purpose := plan.Draft
	switch {
	case d.Kind != api.KindWorkflow && l.Submit:
		return
	case d.Kind != api.KindWorkflow:
		purpose = plan.Shared
	case l.Submit && l.Local:
		purpose = plan.Local
	case l.Submit:
		purpose = plan.Submitted
	}
	sources := map[plan.Ref]*Document{{}: d}
	library := func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		sources[ref] = l.find(ref, d)
		if sources[ref] != nil {
			return l.decode(sources[ref]), true
		}
		return l.fallback(ref, d), true
	}
	var faults plan.Faults
	if d.Kind == api.KindCronWorkflow {
		faults = plan.LintCron(&obj.ObjectMeta, obj.Spec, &config.Config{Settings: l.settings, WorkflowDefaults: l.CronDefaults}, library)
	} else {
		faults = plan.Lint(&api.Workflow{ObjectMeta: obj.ObjectMeta, Spec: obj.Spec}, l.settings, purpose, library)
	}
	for _, source := range sources {
		l.called[source] = l.called[source] || source != d
	}
	for _, f := range faults {
		p := d.problem("", f.String())
		if source := sources[f.Source]; source != nil {
			p = source.problem(f.Path, f.Cause)
		}
		p.Warning = f.Kind == plan.Warning
		if l.Lenient && purpose == plan.Shared && !p.Warning {
			l.sharedErrors = append(l.sharedErrors, sharedError{p, d})
		} else {
			l.report(p)
		}
	}
}

// sharedError is an error that was found in checking a shared template as a whole.
type sharedError struct {
	Problem
	checked *Document
}

// reportSharedErrors reports the errors in shared templates that a lenient lint has held back. The controller checks a
// shared template only as far as a workflow reaches into it. So an error is only a warning if it lies in the
// entrypoint, or in a shared template that others call: those callers have already reported, as errors, the faults that
// they do reach.
func (l *linter) reportSharedErrors() {
	var unreached []Problem
	for _, e := range l.sharedErrors {
		if l.called[e.checked] || e.Path == "spec.entrypoint" {
			unreached = append(unreached, e.Problem)
		} else {
			l.report(e.Problem)
		}
	}
	for _, p := range unreached {
		if !l.seen[p] {
			p.Warning, p.Cause = true, p.Cause+"; a workflow that reaches this is refused"
			l.report(p)
		}
	}
}

func (l *linter) decode(d *Document) *api.WorkflowTemplate {
	if l.decoded[d] == nil {
		l.decoded[d] = decodeObject(d.JSON)
	}
	return l.decoded[d]
}

// decodeObject reads what it can. checkMetadata reports the rest.
func decodeObject(data []byte) *api.WorkflowTemplate {
	var parts struct {
		Metadata json.RawMessage `json:"metadata"`
		Spec     json.RawMessage `json:"spec"`
	}
	_ = kjson.UnmarshalCaseSensitivePreserveInts(data, &parts)
	obj := &api.WorkflowTemplate{Spec: parts.Spec}
	_ = kjson.UnmarshalCaseSensitivePreserveInts(parts.Metadata, &obj.ObjectMeta)
	return obj
}

func (l *linter) namespace(d *Document) string { return cmp.Or(d.Namespace, l.Namespace) }

// find returns the document that a ref in the document user names. Of several with that name it takes the last, which
// is what applying them all would leave. But a folder of unrelated files may reuse a name, so unless the files are
// being submitted, one in the same file as user comes first.
func (l *linter) find(ref plan.Ref, user *Document) (found *Document) {
	for _, d := range slices.Backward(l.shared[ref]) {
		if ours, theirs := l.namespace(user), l.namespace(d); !ref.Cluster && ours != theirs && ours != "" && theirs != "" {
			continue
		}
		if l.Submit || d.File == user.File {
			return d
		}
		found = cmp.Or(found, d)
	}
	return found
}

func (l *linter) fallback(ref plan.Ref, user *Document) *api.WorkflowTemplate {
	if l.Library == nil {
		return nil
	}
	kind, namespace := api.KindWorkflowTemplate, l.namespace(user)
	if ref.Cluster {
		kind, namespace = api.KindClusterWorkflowTemplate, ""
	}
	if data := l.Library(kind, namespace, ref.Name); data != nil {
		return decodeObject(data)
	}
	return nil
}
