package testrun

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/manifest"
)

const standInRepository = "s3: {endpoint: store.invalid, bucket: artifacts}"

// standIns returns a placeholder for each key that the controller would read from a ConfigMap which the files lack.
func (s *Sources) standIns() map[string]map[string]testspec.Text {
	configMaps := map[string]map[string]testspec.Text{}
	add := func(name, key, value string) {
		held := slices.ContainsFunc(s.docs, func(d manifest.Document) bool { return d.Kind == "ConfigMap" && d.Name == name })
		if held || name == "" || strings.Contains(name+key, "{{") {
			return
		}
		if configMaps[name] == nil {
			configMaps[name] = map[string]testspec.Text{}
		}
		configMaps[name][key] = testspec.Text(value)
	}
	for _, d := range s.catalog.Definitions {
		var tree any
		_ = json.Unmarshal(d.JSON, &tree) // It was read as JSON.
		eachObject(tree, func(o jsonObject) {
			// A semaphore has the reference itself, and a parameter has it in valueFrom.
			if ref := o.object("configMapKeyRef"); ref != nil {
				add(ref.text("name"), ref.text("key"), "1")
			}
			if from := o.object("valueFrom"); from.object("configMapKeyRef") != nil && from["default"] == nil {
				ref := from.object("configMapKeyRef")
				add(ref.text("name"), ref.text("key"), s.placeholders.Parameter(o.text("name")))
			}
			if ref := o.object("artifactRepositoryRef"); ref != nil {
				add(cmp.Or(ref.text("configMap"), "artifact-repositories"), cmp.Or(ref.text("key"), "default"), standInRepository)
			}
		})
	}
	return configMaps
}

type jsonObject map[string]any

func (o jsonObject) text(field string) string {
	text, _ := o[field].(string)
	return text
}

func (o jsonObject) object(field string) jsonObject {
	inner, _ := o[field].(map[string]any)
	return inner
}

// eachObject passes over what is within a valueFrom, and within an env, which only a kubelet reads.
func eachObject(tree any, visit func(jsonObject)) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			eachObject(item, visit)
		}
	case map[string]any:
		visit(tree)
		for _, field := range slices.Sorted(maps.Keys(tree)) {
			if field != "env" && field != "valueFrom" {
				eachObject(tree[field], visit)
			}
		}
	}
}
