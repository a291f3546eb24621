package testrun

import (
	"cmp"
	"fmt"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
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
	// inputs and outputs are the names of all templates' parameters.
	inputs, outputs []string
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
	s.inputs, s.outputs = s.catalog.TemplateParameters()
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
