package lockuse

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Getter reads one object, as store.Reader does.
type Getter interface {
	Get(ctx context.Context, resource store.Resource, namespace, name string) (*store.Object, error)
}

// A Finder finds the locks of objects. It remembers the templates that it has read, so it suits one pass over
// many objects, and is not safe for concurrent use.
type Finder struct {
	reader   Getter
	defaults *outline
	// libraries has nil for one that is missing.
	libraries map[libraryKey]*outline
}

// A libraryKey names a WorkflowTemplate or, with no namespace, a ClusterWorkflowTemplate.
type libraryKey struct{ namespace, name string }

// NewFinder returns a Finder for an installation with the given workflowDefaults, which is a Workflow or nil.
func NewFinder(reader Getter, workflowDefaults json.RawMessage) *Finder {
	return &Finder{reader: reader, defaults: outlineOf(decode(workflowDefaults).Spec), libraries: map[libraryKey]*outline{}}
}

// object is what is read of a Workflow, a CronWorkflow or a template.
type object struct {
	Spec   json.RawMessage `json:"spec"`
	Status struct {
		StoredSpec      json.RawMessage            `json:"storedWorkflowTemplateSpec"`
		StoredTemplates map[string]template        `json:"storedTemplates"`
		Synchronization *api.SynchronizationStatus `json:"synchronization"`
	} `json:"status"`
}

func decode(text []byte) (o object) {
	_ = json.Unmarshal(text, &o) // What has the wrong type names no lock.
	return o
}

// Of returns, sorted, every lock that a Workflow, CronWorkflow or WorkflowTemplate holds, waits for or may yet ask for.
// o must have its JSON. Limits on parallelism are not among the locks.
func (f *Finder) Of(ctx context.Context, kind string, o *store.Object) ([]Use, error) {
	if len(f.defaults.locks) == 0 && !f.defaults.refers() && !mayNameLocks(o.JSON) {
		return nil, nil
	}
	user := kind + "/" + o.Namespace + "/" + o.Name
	content := decode(o.JSON)
	s := &search{finder: f, namespace: o.Namespace, libraries: map[libraryKey]bool{}, followed: map[target]bool{}}
	if err := s.run(ctx, kind, content); err != nil {
		return nil, fmt.Errorf("finding the locks of %s: %w", user, err)
	}
	// Each run of a CronWorkflow or template has a name of its own, and may have other arguments.
	inNames := variables{"workflow.namespace": o.Namespace}
	if kind == api.KindWorkflow {
		inNames = s.known
		inNames["workflow.name"], inNames["workflow.uid"] = o.Name, string(o.UID)
	}
	var uses []Use
	for _, lock := range permit.ListedIn(content.Status.Synchronization) {
		uses = append(uses, Use{Lock: lock, User: user, Namespace: o.Namespace})
	}
	for _, written := range s.locks {
		home, whole := s.known.expand(written.Namespace)
		if home == "" || !whole {
			home = o.Namespace
		}
		// No workflow is granted a lock that has no name, or whose namespace has a slash.
		if name, whole := inNames.expand(written.Name); (name != "" || !whole) && !strings.Contains(home, "/") {
			uses = append(uses, Use{Lock: permit.NewLock(home, written.Kind, name), Prefix: !whole, User: user, Namespace: o.Namespace})
		}
	}
	return sorted(uses), nil
}

// mayNameLocks spares most objects their decoding. Case does not matter, as it does not inside a step.
func mayNameLocks(text []byte) bool {
	text = bytes.ToLower(text)
	return bytes.Contains(text, []byte(`"synchronization"`)) || bytes.Contains(text, []byte(`templateref"`))
}

func (f *Finder) library(ctx context.Context, key libraryKey) (*outline, error) {
	if library, read := f.libraries[key]; read {
		return library, nil
	}
	resource := store.WorkflowTemplates
	if key.namespace == "" {
		resource = store.ClusterWorkflowTemplates
	}
	switch o, err := f.reader.Get(ctx, resource, key.namespace, key.name); {
	// A namespaced controller may not read cluster templates, and so cannot run them.
	case apierrors.IsNotFound(err), store.Permanent(err) && !apierrors.IsForbidden(err), apierrors.IsForbidden(err) && key.namespace == "":
		f.libraries[key] = nil
	case err != nil:
		return nil, err
	default:
		f.libraries[key] = outlineOf(decode(o.JSON).Spec)
	}
	return f.libraries[key], nil
}
