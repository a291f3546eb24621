package plan

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// checkVariables reports each tag in *value, but for its fields in skip, that names a
// variable under one of Argo's prefixes which the frame does not have.
func (v *validator) checkVariables(f *frame, value any, at place, skip ...string) {
	w := textWalker{root: at, skip: skip}
	w.visit = func(text string) {
		if !hasTag(text) {
			return
		}
		// Argo does not check a tag that follows the open braces of another tool.
		kind := v.outerKind
		if kind == Invalid && hasNestedTag(text) {
			kind = v.lenient()
		}
		for _, tag := range expr.Tags(text) {
			switch {
			case tag.Expression:
				v.checkExpressionTag(tag.Body, w.here)
			case !tag.Partial && expr.Reserved(tag.Body):
				v.checkVariable(f, use{name: tag.Body, text: text, kind: kind, walker: &w})
			}
		}
		if open := text[strings.LastIndex(text, "{{"):]; !strings.Contains(open, "}}") && expr.Reserved(strings.TrimSpace(open[2:])) {
			v.add(kind, w.here(), "failed to resolve %s: the tag has no closing }}", strings.Fields(open)[0])
		}
	}
	w.walk(reflect.ValueOf(value))
}

// hasNestedTag reports whether text opens braces again before it has closed them.
func hasNestedTag(text string) bool {
	for stretch := range strings.SplitSeq(text, "}}") {
		if strings.Count(stretch, "{{") > 1 {
			return true
		}
	}
	return false
}

// checkExpressionTag warns of an expression that can never give a value. Argo's validation looks at none.
func (v *validator) checkExpressionTag(source string, at func() place) {
	if hasTag(source) || v.full(Tolerated) {
		return
	}
	switch _, err := expr.Variables(source); {
	case err == nil:
	case expr.IsMalformed(err):
		v.add(Tolerated, at(), "the tag stays as text: %s", ownText(err.Error()))
	default:
		v.add(Tolerated, at(), "the workflow fails if it comes to this expression: %s", ownText(err.Error()))
	}
}

// use is one tag's use of a variable.
type use struct {
	name string
	// kind is that of the fault if there is no such variable.
	kind Kind
	// text is the whole string, and walker knows where it lies.
	text   string
	walker *textWalker
}

// within reports whether the text lies in the given field of its step.
func (u use) within(field string) bool {
	trail := u.walker.trail
	return len(trail) > 0 && trail[0].field != nil && trail[0].field.Name == field
}

// isArgument reports whether the text is the value of a step's parameter, or the `from` of its artifact.
func (u use) isArgument() bool {
	const depth = 4 // As in arguments.parameters[0].value.
	trail := u.walker.trail
	return u.within("Arguments") && len(trail) == depth && slices.Contains([]string{"Value", "From"}, trail[depth-1].field.Name)
}

// uncheckedPrefixes start the names that Argo's validation accepts whatever follows.
var uncheckedPrefixes = []string{"steps.name", "tasks.name", "workflow.duration", "workflow.creationTimestamp", "workflow.scheduledTime"}

// callerVariable matches the variables that a shared template can get from the workflow that calls it.
var callerVariable = regexp.MustCompile(`^workflow\.((labels|annotations|outputs)\.|priority$)`)

func (v *validator) checkVariable(f *frame, u use) {
	if u.kind == Invalid && v.purpose == Shared && callerVariable.MatchString(u.name) {
		u.kind = v.lenient()
	}
	if name, ok := strings.CutPrefix(u.name, "workflow.outputs."); ok && strings.Contains(name, ".") {
		v.globals.imports = append(v.globals.imports, importedOutput{name, u.walker.here(), u.kind})
		return
	}
	family, rest, _ := strings.Cut(u.name, ".")
	if family == "workflow" && v.globals.has(rest) || u.name == "workflow.failures" && u.within("Hooks") {
		return
	}
	// An inline template sees what its step does, too.
	for at := f; at != nil; at = at.outer {
		if at.damaged || v.frameHas(at, family, rest, u) {
			return
		}
	}
	if u.kind == Invalid && slices.ContainsFunc(uncheckedPrefixes, func(prefix string) bool { return strings.HasPrefix(u.name, prefix) }) {
		u.kind = v.lenient()
	}
	if !v.full(u.kind) {
		v.add(u.kind, u.walker.here(), "failed to resolve {{%s}}%s", u.name, ownText(v.explain(f, family, rest)))
	}
}

func (v *validator) frameHas(f *frame, family, rest string, u use) bool {
	switch family {
	case "inputs":
		if name, isArtifact := strings.CutPrefix(rest, "artifacts."); isArtifact {
			return f.parameters().inputArtifacts[strings.TrimSuffix(name, ".path")]
		}
		name, isParameter := strings.CutPrefix(rest, "parameters.")
		return isParameter && f.parameters().inputs[name] || rest == "parameters"
	case "pod":
		return rest == "name" && f.NodeType() == api.TypePod
	case "item":
		return f.body != nil && (f.body.anyItemKey || f.body.itemKeys[rest])
	case "steps", "tasks":
		return rest == "name" || f.body != nil && f.body.prefix == family && v.siblingHas(f.body, rest, u)
	}
	// Argo checks no other family.
	return family != "workflow"
}

// siblingHas reports whether steps.NAME or tasks.NAME is in scope at the body's current site.
func (v *validator) siblingHas(b *body, name string, u use) bool {
	step, attribute, _ := strings.Cut(name, ".")
	of, by := b.byName[step], b.current
	switch {
	case of == nil:
		return b.computed
	case !of.has(attribute):
		return false
	case by == nil:
		return true
	case of == by && (len(by.Hooks) > 0 || by.OnExit != ""):
		return true
	case b.prefix == "steps":
		return of.position < by.position || of == by && attribute == "status"
	}
	// Argo insists on the dependency only in the first two cases. Elsewhere the task waits, or reads a tag as text.
	kind := Warning
	switch leads := strings.HasPrefix(u.text, "{{tasks."+step+"."); {
	case leads && u.isArgument(), attribute == "status" && len(of.Hooks) == 0:
		kind = u.kind
	case leads && u.within("Arguments"):
		kind = v.unchecked()
	}
	if kind != Warning || v.warns() {
		b.reads = append(b.reads, taskRead{by: by, of: of, variable: u.name, at: u.walker.here(), kind: kind})
	}
	return true
}

var everyStepHas = []string{"id", "status", "startedAt", "finishedAt", "hostNodeName"}

// has reports whether the step has a variable, such as "outputs.result".
func (s *site) has(attribute string) bool {
	t := s.callee
	if t == nil || t.damaged || slices.Contains(everyStepHas, attribute) {
		return true
	}
	switch attribute {
	case "ip":
		return t.Daemon != nil && *t.Daemon
	case "outputs.result", "exitCode":
		return hasMain(t.Template) || s.Loops() && t.ContainerSet != nil
	case "outputs.parameters":
		return s.Loops()
	}
	if name, isArtifact := strings.CutPrefix(attribute, "outputs.artifacts."); isArtifact {
		// An archived log is an output that no template declares.
		return t.parameters().outputArtifacts[name] || t.parameters().outputArtifacts[anyName] || name == "main-logs"
	}
	name, isParameter := strings.CutPrefix(attribute, "outputs.parameters.")
	return isParameter && (t.parameters().outputs[name] || t.parameters().anyOutput)
}

// explain ends the message about a variable that is not in scope.
func (v *validator) explain(f *frame, family, rest string) string {
	name, isParameter := strings.CutPrefix(rest, "parameters.")
	switch {
	case family == "workflow" && isParameter:
		return ": the workflow has no such argument" + hint(name, maps.Keys(v.globals.parameters))
	case family == "workflow":
		return hint(rest, slices.Values(plainGlobals))
	case family == "inputs" && isParameter:
		return ": the template has no such input" + hint(name, maps.Keys(f.parameters().inputs))
	case f.body == nil:
		return ""
	case family == "item":
		return ": no item has that key" + hint(rest, maps.Keys(f.body.itemKeys))
	case family != f.body.prefix:
		return ""
	}
	step, attribute, _ := strings.Cut(rest, ".")
	of := f.body.byName[step]
	output, isOutput := strings.CutPrefix(attribute, "outputs.parameters.")
	switch {
	case of == nil:
		return ": there is no such " + strings.TrimSuffix(family, "s") + hint(step, maps.Keys(f.body.byName))
	case of.has(attribute):
		return ": that step has not run by then"
	case strings.HasPrefix(attribute, "outputs.artifacts."):
		return ": its template has no such output" + hint(attribute[len("outputs.artifacts."):], maps.Keys(of.callee.parameters().outputArtifacts))
	case isOutput:
		return ": its template has no such output" + hint(output, maps.Keys(of.callee.parameters().outputs))
	}
	return hint(attribute, slices.Values(append([]string{"outputs.result", "exitCode"}, everyStepHas...)))
}
