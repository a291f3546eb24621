package submission

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// stubImage runs the stub of a template that had no container.
	stubImage = "busybox"
	// annotationStubbed marks an object that has stubs, so that it never replaces a real one.
	annotationStubbed = "oarlock.dev/stubbed"
)

// object is a part of a document that is edited without being validated. Lint validates it afterwards.
type object = map[string]any

// replacedFields say what a template runs.
var replacedFields = []string{
	"container", "script", "containerSet", "steps", "dag", "suspend", "resource", "http", "data", "plugin",
	"initContainers", "sidecars", "podSpecPatch",
}

// keptFields are the fields of a container that a stub keeps.
var keptFields = []string{"image", "imagePullPolicy", "env", "envFrom", "volumeMounts", "workingDir", "securityContext"}

func (s *Submission) stub(commands map[string]string) error {
	if len(commands) == 0 {
		return nil
	}
	known := map[string]bool{}
	for i, d := range s.docs {
		var root object
		if !isArgo(d, "Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate") || kjson.Unmarshal(d.JSON, &root) != nil {
			continue
		}
		stubbed := false
		for _, template := range objectsAt(root, "spec", "templates") {
			name, _ := template["name"].(string)
			known[name] = true
			if command, ok := commands[name]; ok {
				stubTemplate(template, command)
				stubbed = true
			}
		}
		if !stubbed {
			continue
		}
		if i != s.workflow {
			marked := unstructured.Unstructured{Object: root}
			annotations := map[string]string{annotationStubbed: "true"}
			maps.Copy(annotations, marked.GetAnnotations())
			marked.SetAnnotations(annotations)
		}
		var err error
		if s.docs[i].JSON, err = json.Marshal(root); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		if !known[name] {
			return fmt.Errorf("--stub: the files have no template %q; they have: %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}

// stubTemplate makes a template run a shell command. An output that did
// not come from a file now comes from /tmp/NAME.
func stubTemplate(template object, command string) {
	container := object{"image": stubImage, "command": []string{"sh", "-c", command}}
	for _, body := range []string{"container", "script"} {
		original, _ := template[body].(object)
		for _, field := range keptFields {
			if value, ok := original[field]; ok {
				container[field] = value
			}
		}
	}
	for _, field := range replacedFields {
		delete(template, field)
	}
	template["container"] = container

	for _, output := range objectsAt(template, "outputs", "parameters") {
		if from, ok := output["valueFrom"].(object); ok && from["path"] == nil {
			maps.DeleteFunc(from, func(field string, _ any) bool { return field != "default" })
			from["path"] = fmt.Sprint("/tmp/", output["name"])
		}
	}
	for _, side := range []string{"inputs", "outputs"} {
		for _, artifact := range objectsAt(template, side, "artifacts") {
			if artifact["path"] == nil {
				maps.DeleteFunc(artifact, func(field string, _ any) bool { return field == "from" || field == "fromExpression" })
				artifact["path"] = fmt.Sprint("/tmp/", artifact["name"])
			}
		}
	}
}

// objectsAt returns the objects in the list at a path, if there is one.
func objectsAt(root object, path ...string) (objects []object) {
	field, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if o, ok := item.(object); ok {
			objects = append(objects, o)
		}
	}
	return objects
}
