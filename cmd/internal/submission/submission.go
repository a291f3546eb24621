package submission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/controller/offline"
)

// Options are the changes to make to the files.
type Options struct {
	// From is the NAME or KIND/NAME of the object to run. It is needed only if the files hold several that can be run.
	From string
	// Namespace was asked for, and DefaultNamespace applies if neither it nor the workflow names one.
	Namespace, DefaultNamespace string
	Entrypoint                  string
	Parameters                  map[string]string
	// Stubs are shell commands, by the name of the template that each replaces, or by AllPods.
	Stubs map[string]string
	// ArgoVersion is the one that the controller will follow.
	ArgoVersion string
	// Lacks reports whether the cluster is known not to have an object of the core API group. It is nil for a new
	// embedded cluster.
	Lacks func(resource, namespace, name string) bool
}

// Submission is one Workflow, and the objects that go before it.
type Submission struct {
	options   Options
	namespace string
	docs      []manifest.Document
	// workflow is an index into docs.
	workflow int
	// unstubbed is docs as they were before they got their stubs, with the Workflow last.
	unstubbed []manifest.Document
	// source is the object that was chosen, and unused are the Workflows and CronWorkflows that are neither run nor applied.
	source manifest.Document
	unused []manifest.Document
	// notes are warnings of what the stubs have changed for other steps too.
	notes manifest.Problems
}

func isArgo(d manifest.Document, kinds ...string) bool {
	return d.IsArgo() && slices.Contains(kinds, d.Kind)
}

// isShared reports whether the document is a template that workflows can refer to.
func isShared(d manifest.Document) bool {
	return isArgo(d, api.KindWorkflowTemplate, api.KindClusterWorkflowTemplate)
}

// New chooses the object to run, makes a Workflow of it, and makes the changes. Unless that object is a Workflow, no
// CronWorkflow is applied, so that no schedule starts.
func New(docs []manifest.Document, options Options) (*Submission, error) {
	// Tests are kept beside what they test, and no cluster knows their kind.
	docs = slices.DeleteFunc(slices.Clone(docs), offline.IsTest)
	chosen, err := offline.Choose(docs, options.From, options.Namespace, options.Entrypoint)
	if err != nil {
		return nil, err
	}
	docs[chosen] = withName(docs[chosen])
	s := &Submission{options: options, source: docs[chosen]}
	for i, d := range docs {
		switch {
		case i == chosen && !isShared(d):
		case isArgo(d, api.KindWorkflow), isArgo(d, api.KindCronWorkflow) && s.source.Kind != api.KindWorkflow:
			s.unused = append(s.unused, d)
		default:
			s.docs = append(s.docs, d)
		}
	}
	workflow := s.source.AsWorkflow(time.Now())
	s.namespace = cmp.Or(options.Namespace, workflow.Namespace, options.DefaultNamespace)
	if workflow.Namespace != "" && workflow.Namespace != s.namespace {
		return nil, fmt.Errorf("%s: the %s's namespace is %q, but -n says %q", workflow.File, s.source.Kind, workflow.Namespace, s.namespace)
	}
	s.workflow, s.docs = len(s.docs), append(s.docs, workflow.Override(options.Entrypoint, options.Parameters))
	s.unstubbed = slices.Clone(s.docs)
	return s, s.stub()
}

// withName does the API server's part for a template or CronWorkflow that has only a generateName, since its Workflow must name it.
func withName(d manifest.Document) manifest.Document {
	if prefix := writtenName(d); d.Name == "" && prefix != "" && d.Kind != api.KindWorkflow {
		root := parse(d.JSON)
		d.Name = prefix + rand.String(5)
		objectAt(root, "metadata")["name"] = d.Name
		d.JSON, _ = json.Marshal(root) // It was read from JSON.
	}
	return d
}

// isRemote reports whether the run is on a cluster that was there before it.
func (s *Submission) isRemote() bool { return s.options.Lacks != nil }
