package testrun

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/argoversion"
)

// Sources are the objects in a test's files.
type Sources struct {
	docs         []manifest.Document
	objects      runner.Files
	catalog      *catalog.Catalog
	placeholders catalog.Placeholders
	// templates and steps are all their names.
	templates, steps []string
}

// NewSources returns nil if there is any problem.
func NewSources(docs []manifest.Document) (*Sources, manifest.Problems) {
	s := &Sources{docs: docs, catalog: catalog.New(docs)}
	var problems manifest.Problems
	for _, d := range docs {
		if err := s.objects.Add(d.Kind, d.JSON); err != nil {
			problems = append(problems, d.Problem("", err.Error()))
		}
	}
	if problems != nil {
		return nil, problems
	}
	s.placeholders = s.catalog.Placeholders()
	s.templates, s.steps = s.catalog.Names()
	return s, nil
}

// objectsOf returns the objects of the files, with a test's own ConfigMaps.
func (s *Sources) objectsOf(t *testspec.Spec) *runner.Files {
	objects := &s.objects
	for name, keys := range t.ConfigMaps {
		data := map[string]string{}
		for key, value := range keys {
			data[key] = string(value)
		}
		objects = objects.WithConfigMap(name, data)
	}
	return objects
}

// settings returns the controller's, from Argo's ConfigMap if that is among the files.
func settings(objects *runner.Files, t *testspec.Spec, argoVersion string) (*config.Config, error) {
	rules, err := argoversion.Parse(cmp.Or(string(t.ArgoVersion), argoVersion))
	if err != nil {
		return nil, err
	}
	configMap, err := objects.ArgoConfigMap(t.ArgoConfigMap)
	if err != nil {
		return nil, err
	}
	cfg, err := runner.NewConfig(configMap.Data, rules, cmp.Or(configMap.Namespace, "argo"))
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", configMap.Name, err)
	}
	return cfg, nil
}

// checkNames finds the names in a test that the files do not have. Where nothing is expected to run, such a name would
// otherwise pass.
func (s *Sources) checkNames(t *testspec.Spec, problems *testspec.Problems) {
	check := func(at testspec.Path, what, name string, known ...[]string) {
		all := slices.Concat(known...)
		if name != "" && !slices.ContainsFunc(all, func(other string) bool { return matches(name, other) }) {
			problems.Add(at, "the files have no %s %q%s", what, name, didYouMean(name, all))
		}
	}
	either := func(at testspec.Path, name string) {
		check(at, "template or step", statustext.WithoutNumber(name), s.templates, s.steps)
	}
	for i, m := range t.Steps {
		check(root.Field("steps").Index(i).Field("template"), "template", string(m.Template), s.templates)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Expect.PeakParallelism)) {
		either(root.Field("expect.peakParallelism").Key(name), name)
	}
	for at, o := range outcomes(t) {
		for i, name := range o.NeverRan {
			either(at.Field("neverRan").Index(i), cmp.Or(string(name), `""`))
		}
		for _, name := range slices.Sorted(maps.Keys(o.Counts)) {
			either(at.Field("counts").Key(name), name)
		}
	}
}

// checkParameters finds the parameters that nothing declares or reads.
func (s *Sources) checkParameters(at testspec.Path, parameters map[string]testspec.Text, problems *testspec.Problems) {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		mentions := func(d manifest.Document) bool {
			return slices.ContainsFunc([]string{`"name":"` + name + `"`, "parameters." + name, "'" + name + "'"}, func(form string) bool {
				return d.Kind != testspec.Kind && bytes.Contains(d.JSON, []byte(form))
			})
		}
		if !slices.ContainsFunc(s.docs, mentions) {
			var declared []string
			for _, d := range s.catalog.Definitions {
				for _, p := range d.Spec.Arguments.Parameters {
					declared = append(declared, p.Name)
				}
			}
			problems.Add(at.Field("parameters").Key(name), "nothing in the files uses a parameter %q%s", name, didYouMean(name, declared))
		}
	}
}

func didYouMean(name string, known []string) string {
	if nearest := plan.Nearest(name, slices.Values(known)); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
