package kubectl

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// arguments returns kubectl's arguments for a template whose manifest is in the file at path.
func arguments(r *job.Resource, path string) ([]string, error) {
	hasManifest := strings.TrimSpace(r.Manifest) != ""
	if !hasManifest && len(r.Flags) == 0 {
		return nil, errors.New("must provide at least one of flags or manifest")
	}
	// The template's flags come after the defaults, so that they win, and before the output format, which is ours.
	before, after := []string{r.Action}, []string{"-o", "json", "--show-managed-fields"}
	switch r.Action {
	case job.Delete:
		before, after = append(before, "--ignore-not-found"), []string{"-o", "name"}
	case job.Patch:
		before = append(before, "--type", cmp.Or(r.MergeStrategy, "strategic"))
		namesObject, givesPatch := inspectPatchFlags(r.Flags)
		if !givesPatch {
			before = append(before, "--patch-file", path)
		}
		hasManifest = !namesObject && (hasKind(r.Manifest) || len(r.Flags) == 0 && r.MergeStrategy != "json")
	}
	if hasManifest {
		after = append([]string{"-f", path}, after...)
	}
	return slices.Concat(before, r.Flags, after), nil
}

// inspectPatchFlags reports whether the flags name the object to patch, and whether they give the patch. The manifest
// does whichever they do not.
func inspectPatchFlags(flags []string) (namesObject, givesPatch bool) {
	patch, _, _ := newCommand(context.Background(), Step{Log: io.Discard}).root.Find([]string{job.Patch})
	_ = patch.ParseFlags(flags) // The real run reports a bad flag.
	return patch.Flags().NArg() > 0, patch.Flags().Changed("patch") || patch.Flags().Changed("patch-file")
}

func hasKind(manifest string) bool {
	var object struct{ Kind any }
	return yaml.Unmarshal([]byte(manifest), &object) == nil && object.Kind != nil
}

var secretFlags = []string{"--token", "--password"}

// commandLine is for the log. It hides credentials, and quotes whatever is not one plain word.
func commandLine(args []string) string {
	words := []string{"kubectl"}
	for i, arg := range args {
		name, _, hasValue := strings.Cut(arg, "=")
		switch quoted := strconv.Quote(arg); {
		case i > 0 && slices.Contains(secretFlags, args[i-1]):
			arg = "***"
		case hasValue && slices.Contains(secretFlags, name):
			arg = name + "=***"
		case arg == "" || strings.Contains(arg, " ") || quoted != `"`+arg+`"`:
			arg = quoted
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
