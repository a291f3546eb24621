package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// checkVariables records a fault for each tag in *value that has one of Argo's prefixes, and names a variable that the
// frame does not have. skip names the fields of *value to leave out.
func (f *frame) checkVariables(r recorder, value any, at fieldPath, skip ...string) {
	walkTexts(value, at, skip, func(text string, w *textWalker) {
		if !hasTag(text) {
			return
		}
		// Argo does not check a tag that follows the open braces of another tool.
		kind := r.outerKind
		if kind == Invalid && hasNestedTag(text) {
			kind = r.lenient()
		}
		for _, tag := range expr.Tags(text) {
			switch {
			case tag.Expression:
				checkExpressionTag(r, tag.Body, w.here)
			case !tag.Partial && expr.Reserved(tag.Body):
				f.checkVariable(r, use{name: tag.Body, text: text, kind: kind, walker: w})
			}
		}
		last := text[strings.LastIndex(text, "{{"):]
		if !strings.Contains(last, "}}") && expr.Reserved(strings.TrimSpace(last[2:])) {
			r.add(kind, w.here(), "failed to resolve %s: the tag has no closing }}", strings.Fields(last)[0])
		}
	})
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

// checkExpressionTag finds an expression that can never give a value. It is tolerated, because Argo's validation does
// not look at expressions.
func checkExpressionTag(r recorder, source string, at func() fieldPath) {
	if hasTag(source) || r.full(Tolerated) {
		return
	}
	switch _, err := expr.Variables(source); {
	case err == nil:
	case expr.IsMalformed(err):
		r.add(Tolerated, at(), "the tag stays as text: %s", ownText(err.Error()))
	default:
		r.add(Tolerated, at(), "the workflow fails if it comes to this expression: %s", ownText(err.Error()))
	}
}

// use is one tag's use of a variable.
type use struct {
	name string
	// kind is the kind of the fault if there is no such variable.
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

// uncheckedVariable matches the prefixes after which Argo's validation accepts anything.
var uncheckedVariable = regexp.MustCompile(`^((steps|tasks)\.name|workflow\.(duration|creationTimestamp|scheduledTime))`)

// callerVariable matches the variables that a shared template can get from the workflow that calls it.
var callerVariable = regexp.MustCompile(`^workflow\.((labels|annotations|outputs)\.|priority$)`)

func (f *frame) checkVariable(r recorder, u use) {
	if u.kind == Invalid && r.purpose == Shared && callerVariable.MatchString(u.name) {
		u.kind = r.lenient()
	}
	if name, ok := strings.CutPrefix(u.name, "workflow.outputs."); ok && strings.Contains(name, ".") {
		f.globals.imports = append(f.globals.imports, importedOutput{name, u.walker.here(), u.kind})
		return
	}
	family, rest, _ := strings.Cut(u.name, ".")
	if family == "workflow" && f.globals.has(rest) || u.name == "workflow.failures" && u.within("Hooks") {
		return
	}
	// An inline template can also read whatever its step can.
	for at := f; at != nil; at = at.outer {
		if at.damaged || at.has(r, family, rest, u) {
			return
		}
	}
	if u.kind == Invalid && uncheckedVariable.MatchString(u.name) {
		u.kind = r.lenient()
	}
	if !r.full(u.kind) {
		r.add(u.kind, u.walker.here(), "failed to resolve {{%s}}%s", u.name, ownText(f.explainMissing(family, rest)))
	}
}

// has reports whether the frame itself has the variable FAMILY.REST.
func (f *frame) has(r recorder, family, rest string, u use) bool {
	switch family {
	case "inputs":
		if name, isArtifact := strings.CutPrefix(rest, "artifacts."); isArtifact {
			return f.signature().inputArtifacts[strings.TrimSuffix(name, ".path")]
		}
		name, isParameter := strings.CutPrefix(rest, "parameters.")
		return isParameter && f.signature().inputs[name] || rest == "parameters"
	case "pod":
		return rest == "name" && f.NodeType() == api.TypePod
	case "item":
		return f.body != nil && (f.body.anyItemKey || f.body.itemKeys[rest] != nil)
	case "steps", "tasks":
		return rest == "name" || f.body != nil && f.body.prefix == family && f.body.has(r, rest, u)
	}
	// Argo checks no other family.
	return family != "workflow"
}

// has reports whether the current call can read steps.NAME or tasks.NAME. For a task that depends on the graph, so has
// notes the read for checkAncestry and returns true.
func (b *body) has(r recorder, name string, u use) bool {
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
	// Argo insists on the dependency only in the two cases below. Elsewhere the task waits, or reads the tag as text.
	kind := Warning
	switch leads := strings.HasPrefix(u.text, "{{tasks."+step+"."); {
	case leads && u.isArgument(), attribute == "status" && len(of.Hooks) == 0:
		kind = u.kind
	case leads && u.within("Arguments"):
		kind = r.lax().kind
	}
	if kind != Warning || r.warns() {
		b.reads = append(b.reads, variableRead{by: by, of: of, variable: u.name, at: u.walker.here(), kind: kind})
	}
	return true
}

var everyStepHas = []string{"id", "status", "startedAt", "finishedAt", "hostNodeName"}

// has reports whether the step has a variable, such as "outputs.result".
func (s *callSite) has(attribute string) bool {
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
		return t.signature().outputArtifacts[name] || t.signature().outputArtifacts[anyName] || name == "main-logs"
	}
	name, isParameter := strings.CutPrefix(attribute, "outputs.parameters.")
	return isParameter && (t.signature().outputs[name] || t.signature().anyOutput)
}

// explainMissing returns the end of the message about a variable that is not in scope.
func (f *frame) explainMissing(family, rest string) string {
	name, isParameter := strings.CutPrefix(rest, "parameters.")
	switch {
	case family == "workflow" && isParameter:
		return ": the workflow has no such argument" + hint(name, maps.Keys(f.globals.parameters))
	case family == "workflow":
		return hint(rest, slices.Values(plainGlobals))
	case family == "inputs" && isParameter:
		return ": the template has no such input" + hint(name, maps.Keys(f.signature().inputs))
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
	artifact, isArtifact := strings.CutPrefix(attribute, "outputs.artifacts.")
	switch {
	case of == nil:
		return ": there is no such " + strings.TrimSuffix(family, "s") + hint(step, maps.Keys(f.body.byName))
	case of.has(attribute):
		return ": that step has not run by then"
	case isArtifact:
		return ": its template has no such output" + hint(artifact, maps.Keys(of.callee.signature().outputArtifacts))
	case isOutput:
		return ": its template has no such output" + hint(output, maps.Keys(of.callee.signature().outputs))
	}
	return hint(attribute, slices.Values(append([]string{"outputs.result", "exitCode"}, everyStepHas...)))
}
