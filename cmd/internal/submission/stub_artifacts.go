package submission

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/internal/variables"
)

// stores are the fields that say where an artifact lies.
var stores = []string{"s3", "git", "http", "artifactory", "hdfs", "oss", "gcs", "azure", "plugin"}

// stubArtifacts keeps a stub away from real stores. An artifact that had no path is at /tmp/NAME.
func (b *stubber) stubArtifacts(template object) {
	inputs, outputs := objectsAt(template, "inputs", "artifacts"), objectsAt(template, "outputs", "artifacts")
	for _, artifact := range slices.Concat(inputs, outputs) {
		if artifact["path"] == nil {
			dropFields(artifact, "from", "fromExpression")
			artifact["path"] = "/tmp/" + nameOf(artifact)
		}
	}
	for _, input := range inputs {
		stubSource(input)
		// A placeholder is a file, even where the real artifact is a folder.
		container := at[object](template, "container")
		if (input["raw"] != nil || b.stubsAll()) && strings.HasPrefix(at[string](container, "workingDir")+"/", path.Clean(at[string](input, "path"))+"/") {
			delete(container, "workingDir")
		}
	}
	for _, output := range outputs {
		// A key alone is in the cluster's own store, where a later step may look for it. But on a real cluster it names real data.
		if b.isRemote() || locationOf(output).Complete() {
			dropFields(output, stores...)
		}
	}
}

// stubSource lets a stub start without an input that only a real store, or a real step, could give it.
func stubSource(artifact object) {
	switch location := locationOf(artifact); {
	case location.Raw != nil:
	case location.Complete():
		dropFields(artifact, append([]string{"subPath", "archive"}, stores...)...)
		artifact["raw"] = object{"data": artifactText + "\n"}
	case location.Given(), artifact["subPath"] != nil:
		artifact["optional"] = true
	}
}

func locationOf(artifact object) *storage.Location {
	location := new(storage.Location)
	data, _ := json.Marshal(artifact)
	_ = json.Unmarshal(data, location) // Lint reports a field of the wrong type.
	return location
}

// stubArguments does for the artifacts that a call passes what stubArtifacts does for a stub's own, unless a real step gets them.
func (b *stubber) stubArguments(call object, called []object) {
	for _, artifact := range objectsAt(call, "arguments", "artifacts") {
		if b.stubsAll() || b.onlyStubsGet(called, nameOf(artifact), map[string]bool{}) {
			stubSource(artifact)
		}
	}
}

// artifactText is what the placeholder of an artifact holds.
const artifactText = "1"

// onlyStubsGet reports whether an input artifact of the templates ends up in stubs alone. seen ends a recursion.
func (b *stubber) onlyStubsGet(templates []object, input string, seen map[string]bool) bool {
	for _, template := range templates {
		if runsPod(template) && !isStub(template) {
			return false
		}
		key := nameOf(template) + "/" + input
		if seen[key] && nameOf(template) != "" {
			continue
		}
		seen[key] = true
		for _, call := range callsOf(template) {
			for _, passed := range objectsAt(call, "arguments", "artifacts") {
				if slices.Contains(captured(variables.InputArtifact, passed), input) &&
					!b.onlyStubsGet(callees(call, b.templates), nameOf(passed), seen) {
					return false
				}
			}
		}
	}
	return len(templates) > 0
}
