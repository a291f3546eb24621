package lockuse

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// maxLibraries bounds the requests that one object can cause. Further templates are not read. To fail instead would let one
// tenant hold up every move.
const maxLibraries = 100

// A search gathers the locks that one object leads to.
type search struct {
	finder    *Finder
	namespace string
	known     variables
	locks     []permit.Written

	libraries map[libraryKey]bool
	followed  map[target]bool
	pending   []target
}

// A target is a template in a library or, with no name, all of the library's templates.
type target struct {
	library  libraryKey
	template string
}

func (s *search) run(ctx context.Context, kind string, o object) error {
	specs, err := s.specs(ctx, kind, o)
	if err != nil {
		return err
	}
	s.known = variables{"workflow.namespace": s.namespace}.withParameters(specs)
	for _, spec := range specs {
		s.add(spec.locks, spec.calls(), nil)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Status.StoredTemplates)) {
		stored := o.Status.StoredTemplates[name]
		s.add(stored.locks, stored.calls, nil)
	}
	for len(s.pending) > 0 {
		next := s.pending[0]
		s.pending = s.pending[1:]
		library, err := s.read(ctx, next.library)
		if err != nil {
			return err
		}
		// One template of a shared library must not tie every user of the others to its locks.
		for _, t := range library.Templates {
			if next.template == "" || next.template == t.name {
				s.add(t.locks, t.calls, &next.library)
			}
		}
	}
	return nil
}

// specs returns the specs that a run is made from, starting with the one that overrides the others.
func (s *search) specs(ctx context.Context, kind string, o object) ([]*outline, error) {
	if kind == api.KindCronWorkflow {
		var cron struct {
			WorkflowSpec json.RawMessage `json:"workflowSpec"`
		}
		_ = json.Unmarshal(o.Spec, &cron) // One that cannot be read starts nothing.
		o.Spec = cron.WorkflowSpec
	}
	own, defaults := outlineOf(o.Spec), s.finder.defaults
	if len(o.Status.StoredSpec) > 0 {
		return []*outline{own, outlineOf(o.Status.StoredSpec), defaults}, nil
	}
	ref := cmp.Or(own.WorkflowTemplateRef, defaults.WorkflowTemplateRef)
	if ref == nil || ref.Name == "" {
		return []*outline{own, defaults}, nil
	}
	shared, err := s.read(ctx, s.keyOf(ref.Name, ref.ClusterScope))
	return []*outline{own, shared, defaults}, err
}

// add takes some locks, and plans to follow some calls. within is the library that they are in, or nil
// if the templates beside them are added anyway.
func (s *search) add(locks []permit.Written, calls []call, within *libraryKey) {
	s.locks = append(s.locks, locks...)
	for _, c := range calls {
		if ref := c.TemplateRef; ref != nil {
			if name, whole := s.known.expand(ref.Name); whole && name != "" {
				s.follow(s.keyOf(name, ref.ClusterScope), ref.Template)
			}
		}
		if within != nil {
			s.follow(*within, c.Template)
			s.follow(*within, c.OnExit)
		}
	}
}

func (s *search) follow(library libraryKey, template string) {
	if template == "" {
		return
	}
	if strings.Contains(template, "{{") {
		template = ""
	}
	if t := (target{library, template}); !s.followed[t] {
		s.followed[t], s.pending = true, append(s.pending, t)
	}
}

func (s *search) keyOf(name string, clusterScope bool) libraryKey {
	if clusterScope {
		return libraryKey{name: name}
	}
	return libraryKey{s.namespace, name}
}

// read returns a library, which is empty if it is missing.
func (s *search) read(ctx context.Context, key libraryKey) (*outline, error) {
	if !s.libraries[key] && len(s.libraries) == maxLibraries {
		return &outline{}, nil
	}
	s.libraries[key] = true
	library, err := s.finder.library(ctx, key)
	return cmp.Or(library, &outline{}), err
}
