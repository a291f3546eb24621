package engine

import (
	"errors"
	"fmt"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// require expands text of a step or task. Every step, task and item that it names must exist or have a stand-in,
// unless the version of Argo that is followed leaves such a tag in place.
func (s *scope) require(text, field string) (string, error) {
	expanded, err := s.resolve(text, field)
	if s.leavesTag(err) {
		return expr.Expand(text, s.env(field))
	}
	return expanded, err
}

// requireTree is require for a typed tree.
func requireTree[T any](s *scope, tree T, field string) (T, error) {
	expanded, err := withStandIns(s, func() (T, error) { return strictTree(s, tree, field) })
	if s.leavesTag(err) {
		return expr.ExpandTree(tree, s.env(field))
	}
	return expanded, err
}

// resolve is require for a template's own output, in which no version of Argo leaves a tag.
func (s *scope) resolve(text, field string) (string, error) {
	return withStandIns(s, func() (string, error) { return s.strictText(text, field) })
}

// leavesTag reports whether the tag that caused an error is to stay as it is written. Older versions of Argo
// do that with any tag of a step that they cannot resolve, and Metaflow's joins rely on it.
func (s *scope) leavesTag(err error) bool {
	if err == nil || s.fault != nil || !s.p.cfg.Argo.SkippedOutputStaysText {
		return false
	}
	missing, ok := errors.AsType[*expr.MissingError](err)
	return !ok || !strings.HasPrefix(missing.Name, "item.")
}

// withStandIns expands once more if a step's variable is missing. Stand-ins come second,
// so that an author's own fallback, such as ??, is not hidden by one.
func withStandIns[T any](s *scope, expand func() (T, error)) (T, error) {
	expanded, err := expand()
	if missing, ok := errors.AsType[*expr.MissingError](err); !ok || !essential(missing.Name) || s.standIns {
		return expanded, err
	}
	s.standIns = true
	expanded, err = expand()
	s.standIns = false
	if missing, ok := errors.AsType[*expr.MissingError](err); ok && s.Absent(missing.Name) {
		// "Absent optional" is Argo's term, which alerts and its tests match.
		err = fmt.Errorf("%w: it is an absent optional, as its step did not run and it has no default", err)
	}
	return expanded, err
}

// standIn returns what takes the place of a step's variable that has no value.
func (s *scope) standIn(variable string) (string, bool) {
	for at := range s.outward() {
		src, field, ok := at.findSource(variable)
		switch {
		case !ok:
		case src.node.Phase.Unsuccessful():
			if value, ok := at.declaredDefault(src, field); ok {
				return value, true
			}
		case src.node.Phase == api.Omitted && src.step.Loops() && (field == "outputs.result" || field == "outputs.parameters"):
			return "[]", true
		}
	}
	// A hook often runs because its subject failed, and must not fail for that.
	return "", s.call != nil && s.call.subject != nil
}

func (s *scope) strictText(text, field string) (string, error) {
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
func strictTree[T any](s *scope, tree T, field string) (T, error) {
	env := s.env(field)
	env.Strict = true
	expanded, err := expr.ExpandTree(tree, env)
	if err != nil && s.fault != nil {
		return expanded, s.fault
	}
	if missing, ok := errors.AsType[*expr.MissingError](err); ok && !essential(missing.Name) && expr.Reserved(missing.Name) {
		return expr.ExpandTree(tree, s.env(field))
	}
	return expanded, err
}
