package submission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/manifest"
)

// Options are the changes to make to the files.
type Options struct {
	// Namespace was asked for, and DefaultNamespace applies if neither it nor the workflow names one.
	Namespace, DefaultNamespace string
	Entrypoint                  string
	Parameters                  map[string]string
	// Stubs are shell commands, by the name of the template that each replaces.
	Stubs map[string]string
	// ArgoVersion is the one that the controller will follow.
	ArgoVersion string
}

// Submission is one Workflow, and the objects that go before it.
type Submission struct {
	namespace   string
	argoVersion string
	docs        []manifest.Document
	// workflow is an index into docs.
	workflow int
}

func isArgo(d manifest.Document, kinds ...string) bool {
	return d.IsArgo() && slices.Contains(kinds, d.Kind)
}

// New finds the one Workflow among the documents, and makes the changes.
func New(docs []manifest.Document, options Options) (*Submission, error) {
	s := &Submission{docs: slices.Clone(docs), argoVersion: options.ArgoVersion}
	var files []string
	for i, d := range docs {
		if isArgo(d, "Workflow") {
			s.workflow, files = i, append(files, d.File)
		}
	}
	switch {
	case len(files) == 0:
		return nil, errors.New("the files hold no Workflow; to run a WorkflowTemplate, add a Workflow whose workflowTemplateRef names it")
	case len(files) > 1:
		return nil, fmt.Errorf("the files hold %d Workflows (in %s), and a run takes one", len(files), strings.Join(slices.Compact(files), ", "))
	}
	workflow := docs[s.workflow]
	s.namespace = cmp.Or(options.Namespace, workflow.Namespace, options.DefaultNamespace)
	if workflow.Namespace != "" && workflow.Namespace != s.namespace {
		return nil, fmt.Errorf("%s: the workflow's namespace is %q, but -n says %q", workflow.File, workflow.Namespace, s.namespace)
	}
	s.docs[s.workflow] = workflow.Override(options.Entrypoint, options.Parameters)
	return s, s.stub(options.Stubs)
}

// Lint checks the submission for the embedded cluster, which has no templates of its own and pulls no images.
func (s *Submission) Lint() manifest.Problems {
	options := s.lintOptions()
	options.Local = true
	return manifest.Lint(s.docs, options)
}

// LintForImages is Lint for an embedded cluster that does pull images.
func (s *Submission) LintForImages() manifest.Problems {
	return manifest.Lint(s.docs, s.lintOptions())
}

// lintOptions refuse no more than the controller would.
func (s *Submission) lintOptions() manifest.Options {
	return manifest.Options{Submit: true, Lenient: true, ArgoVersion: s.argoVersion, Namespace: s.namespace}
}
