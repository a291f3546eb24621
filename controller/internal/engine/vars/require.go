package vars

import (
	"errors"
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// require expands text of a step or task. Every step, task and item that it names must exist or have a stand-in,
// unless the version of Argo that is followed leaves such a tag in place.
func (s *Scope) require(text, field string) (string, error) {
	expanded, err := s.resolve(text, field)
	if s.leavesTag(err) {
		return expr.Expand(text, s.Env(field))
	}
	return expanded, err
}

// requireTree is require for a typed tree.
func requireTree[T any](s *Scope, tree T, field string) (T, error) {
	expanded, err := withStandIns(s, tree, field, strictTree[T])
	if s.leavesTag(err) {
		return expr.ExpandTree(tree, s.Env(field))
	}
	return expanded, err
}

// resolve is require for a template's own output, in which no version of Argo leaves a tag.
func (s *Scope) resolve(text, field string) (string, error) {
	return withStandIns(s, text, field, (*Scope).strictText)
}

// leavesTag reports whether the tag that caused an error is to stay as it is written. Older versions of Argo
// do that with any tag of a step that they cannot resolve, and Metaflow's joins rely on it.
func (s *Scope) leavesTag(err error) bool {
	if err == nil || s.fault != nil || !s.src.Argo.SkippedOutputStaysText {
		return false
	}
	missing, ok := errors.AsType[*expr.MissingError](err)
	return !ok || !strings.HasPrefix(missing.Name, "item.")
}

// withStandIns expands once more if a step's variable is missing. Stand-ins come second, so that an author's own
// fallback, such as ??, is not hidden by one.
func withStandIns[T any](s *Scope, tree T, field string, expand func(*Scope, T, string) (T, error)) (T, error) {
	expanded, err := expand(s, tree, field)
	if missing, ok := errors.AsType[*expr.MissingError](err); !ok || !essential(missing.Name) || s.standIns {
		return expanded, err
	}
	lenient := *s
	lenient.standIns = true
	expanded, err = expand(&lenient, tree, field)
	if missing, ok := errors.AsType[*expr.MissingError](err); ok && s.Absent(missing.Name) {
		// "Absent optional" is Argo's term, which alerts and its tests match.
		err = fmt.Errorf("%w: it is an absent optional, as its step did not run and it has no default", err)
	}
	return expanded, err
}

// standIn returns what takes the place of a step's variable that has no value.
func (s *Scope) standIn(variable string) (string, bool) {
	for at := range s.outward() {
		ref, field, ok := at.findStep(variable)
		switch {
		case !ok:
		case ref.node.Phase.Unsuccessful():
			if value, ok := at.declaredDefault(ref, field); ok {
				return value, true
			}
		case ref.node.Phase == api.Omitted && ref.Step.Loops() && (field == "outputs.result" || field == "outputs.parameters"):
			return "[]", true
		}
	}
	// A hook often runs because its subject failed, and must not fail for that.
	return "", s.isHook()
}

func (s *Scope) strictText(text, field string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	expanded, err := strictTree(s, text, field)
	if err != nil || !strings.Contains(expanded, "{{") {
		return expanded, err
	}
	for _, tag := range expr.Tags(text) {
		// Outside a loop, {{item}} is left for a loop further in.
		if !tag.Expression && !tag.Partial && essential(tag.Body) && tag.Body != "item" {
			if _, ok := s.Lookup(tag.Body); !ok {
				return "", &expr.MissingError{Name: tag.Body}
			}
		}
	}
	return expanded, nil
}

// strictTree leaves in place a tag that only an inner template can resolve.
func strictTree[T any](s *Scope, tree T, field string) (T, error) {
	env := s.Env(field)
	env.Strict = true
	expanded, err := expr.ExpandTree(tree, env)
	if err != nil && s.fault != nil {
		return expanded, s.fault
	}
	if missing, ok := errors.AsType[*expr.MissingError](err); ok && !essential(missing.Name) && expr.Reserved(missing.Name) {
		return expr.ExpandTree(tree, s.Env(field))
	}
	return expanded, err
}
