package plan

import (
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// This file finds tags that are nearly Argo's, such as {{input.parameters.x}}. Argo takes such a tag for another
// tool's and leaves it in the text, so the step runs with a wrong value.

// variableShapes are the variables that a misspelling is compared with. A star stands for a name that the user chose.
// Short ones such as pod.name are left out, because variables of Jinja and Helm often look like those.
var variableShapes = func() (shapes [][]string) {
	names := []string{
		"inputs.parameters.*", "inputs.artifacts.*", "inputs.artifacts.*.path", "outputs.parameters.*.path", "outputs.artifacts.*.path",
		"workflow.parameters.*", "workflow.labels.*", "workflow.annotations.*",
		"workflow.outputs.parameters.*", "workflow.outputs.artifacts.*",
	}
	for _, global := range plainGlobals {
		names = append(names, "workflow."+global)
	}
	for _, family := range []string{"steps", "tasks"} {
		names = append(names, family+".*.outputs.result", family+".*.outputs.parameters.*", family+".*.outputs.artifacts.*")
	}
	for _, name := range names {
		shapes = append(shapes, strings.Split(name, "."))
	}
	return shapes
}()

// dottedName matches what could be a variable. Filters, calls and Go templates' leading dots rule a tag out.
var dottedName = regexp.MustCompile(`^[A-Za-z]+(\.[\w-]+){0,4}$`)

// meantVariable returns the variable that a name is most likely a misspelling of, or "".
// It is written in f, and in the step s unless that is nil.
func meantVariable(name string, f *frame, s *callSite) string {
	if len(name) > maxQuoted || !dottedName.MatchString(name) {
		return ""
	}
	words := strings.Split(name, ".")
	shapes := slices.Clip(variableShapes)
	if s != nil && s.Loops() {
		shapes = append(shapes, []string{"item"}, []string{"item", "*"})
	}
	if f.body != nil && len(words) == 3 && f.body.byName[words[1]] != nil {
		for _, attribute := range everyStepHas {
			shapes = append(shapes, []string{f.body.prefix, "*", attribute})
		}
		shapes = append(shapes, []string{f.body.prefix, "*", "exitCode"}, []string{f.body.prefix, "*", "ip"})
	}
	meant := ""
	for _, shape := range shapes {
		if fitted := fitShape(words, shape); fitted == name {
			return ""
		} else if meant == "" {
			meant = fitted
		}
	}
	// A parameter is given under `arguments`, and read under another name.
	if parameter, ok := strings.CutPrefix(name, "arguments.parameters."); ok {
		if f.signature().inputs[parameter] {
			return "inputs.parameters." + parameter
		}
		return "workflow.parameters." + parameter
	}
	return meant
}

// fitShape spells the words as the shape does. It returns "" if any is too far from its counterpart.
func fitShape(words, shape []string) string {
	if len(words) != len(shape) {
		return ""
	}
	fitted := slices.Clone(shape)
	for i, word := range words {
		switch {
		case shape[i] == "*":
			fitted[i] = word
		case shape[i] == word, shape[i] == "parameters" && (word == "param" || word == "params"):
		case Nearest(word, slices.Values(shape[i:i+1])) == "":
			return ""
		}
	}
	return strings.Join(fitted, ".")
}

// warnOfNearMisses looks at each tag in *value, except for its fields in skip.
func warnOfNearMisses(r recorder, f *frame, s *callSite, value any, at fieldPath, skip ...string) {
	walkTexts(value, at, skip, func(text string, w *textWalker) {
		if !hasTag(text) {
			return
		}
		seen := map[expr.Tag]bool{}
		for _, tag := range expr.Tags(text) {
			if !seen[tag] && !tag.Partial && r.warns() {
				seen[tag] = true
				warnOfTag(r, f, s, tag, w.here)
			}
		}
	})
}

func warnOfTag(r recorder, f *frame, s *callSite, tag expr.Tag, at func() fieldPath) {
	if tag.Expression {
		names, _ := expr.Variables(tag.Body) // checkExpressionTag reports one that does not parse.
		for _, name := range names {
			if meant := meantVariable(name, f, s); meant != "" {
				r.warn(at(), "the expression reads %s, which is not a variable; did you mean %s?", name, meant)
			}
		}
		return
	}
	meant := meantVariable(tag.Body, f, s)
	if meant != "" && !suggest(r.faults, at(), tag.Body, meant) {
		r.warn(at(), "{{%s}} is not a variable, so it stays in the text; did you mean {{%s}}?", tag.Body, meant)
	}
}

// suggest adds what was meant to the fault that has already refused a tag. It reports whether there is such a fault.
func suggest(faults Faults, at fieldPath, written, meant string) bool {
	path, refusal := at.String(), "failed to resolve {{"+written+"}}"
	i := slices.IndexFunc(faults, func(f Fault) bool {
		return f.Source == at.source && f.Path == path && strings.HasPrefix(f.Cause, refusal)
	})
	if i >= 0 && !strings.Contains(faults[i].Cause, "did you mean") {
		faults[i].Cause = refusal + "; did you mean {{" + meant + "}}?"
	}
	return i >= 0
}
