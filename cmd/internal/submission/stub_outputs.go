package submission

import (
	"maps"
	"slices"
	"strings"
)

// The volume in which a stub with no command leaves its outputs.
const (
	outputVolume = "oarlock-stub"
	outputFolder = "/mnt/oarlock-stub"
)

// fillIn is a shell script whose first argument is a command. The others are pairs of a path and a text. If the command
// succeeds, the script writes each text that has no file yet. A path that ends in a slash gets a folder.
//
// A valueFrom.default would be simpler, but it would also give a value to the outputs of a step that is skipped.
const fillIn = `sh -c "$1" || exit
shift
while [ $# -gt 0 ]; do
  [ -e "$1" ] || case $1 in
    */) mkdir -p -- "$1" ;;
    *) mkdir -p -- "$(dirname -- "$1")" && printf '%s\n' "$2" > "$1" ;;
  esac
  shift 2
done`

// shell returns a container's command and args, which run a shell command and then write the files that it has not.
func shell(command string, files map[string]string) (_, args []string) {
	if len(files) == 0 {
		return []string{"sh", "-c"}, []string{command}
	}
	args = []string{command}
	// Backwards, a path that holds another comes after it, and so is a folder by then.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		args = append(args, path, files[path])
	}
	return []string{"sh", "-c", fillIn, "stub"}, args
}

// stubOutputs gives each output a file to come from, and returns the placeholders by their paths. An output parameter that
// had no file comes from /tmp/NAME.
func (b *stubber) stubOutputs(template object, bare bool) map[string]string {
	files := map[string]string{}
	place := func(owner object, text string) {
		if bare {
			owner["path"] = outputFolder + "/" + strings.TrimPrefix(at[string](owner, "path"), "/")
		}
		files[at[string](owner, "path")] = text
	}
	for _, output := range objectsAt(template, "outputs", "artifacts") {
		if bare || !at[bool](output, "optional") {
			place(output, artifactText)
		}
	}
	for _, output := range objectsAt(template, "outputs", "parameters") {
		from := at[object](output, "valueFrom")
		if from != nil && from["path"] == nil {
			maps.DeleteFunc(from, func(field string, _ any) bool { return field != "default" })
			from["path"] = "/tmp/" + nameOf(output)
		}
		if from != nil && from["default"] == nil {
			place(from, b.parameterOf(nameOf(output)))
		}
	}
	if bare && len(files) > 0 {
		// Any user can write there, and no placeholder lands among the real data of a claim or a --mount.
		container := at[object](template, "container")
		container["volumeMounts"] = append(at[[]any](container, "volumeMounts"), object{"name": outputVolume, "mountPath": outputFolder})
		template["volumes"] = append(at[[]any](template, "volumes"), object{"name": outputVolume, "emptyDir": object{}})
	}
	return files
}
