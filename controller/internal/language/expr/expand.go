package expr

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/parse/intern"
)

// Expand replaces the tags of a text. A tag that names no variable stays as it is,
// unless env is Strict and the name Reserved. So does a malformed expression, which may be another tool's.
func Expand(text string, env Env) (string, error) {
	if !strings.Contains(text, opening) {
		return text, nil
	}
	return newEvaluation(env).expand(pieces(text))
}

// expand joins the replacements of some pieces. A text that only names a variable gives its value, and no copy of that.
func (e *evaluation) expand(pieces iter.Seq[piece]) (string, error) {
	var out strings.Builder
	var variable string
	for p := range pieces {
		value, err := e.replacement(p)
		if err == nil {
			err = e.emit(len(value))
		}
		switch {
		case err != nil:
			return "", err
		case value == "":
		case variable == "" && out.Len() == 0 && p.tag != nil && !p.tag.Expression:
			variable = value
		default:
			out.WriteString(variable)
			out.WriteString(value)
			variable = ""
		}
	}
	return cmp.Or(variable, intern.Long(out.String())), nil
}

func (e *evaluation) replacement(p piece) (string, error) {
	switch {
	case p.tag == nil:
		return p.source, nil
	case p.tag.Expression:
		return e.replaceExpression(p)
	case p.tag.Partial:
		return e.replacePartial(p)
	}
	return e.replaceName(p.tag.Body, p)
}

// replaceName returns the value of the variable that a tag names. If there is none, the tag's source stays.
func (e *evaluation) replaceName(name string, p piece) (string, error) {
	if value, ok := e.Vars.Lookup(name); ok {
		return value, e.spend(float64(InsertCost * len(value)))
	}
	if e.Strict && Reserved(p.tag.Body) {
		return "", &MissingError{Name: name}
	}
	return p.source, nil
}

// replacePartial expands the inner tags of a partial tag, and then looks up the name that they make.
func (e *evaluation) replacePartial(p piece) (string, error) {
	name, err := e.expand(slices.Values(p.inner))
	if err != nil {
		return "", err
	}
	p.source = opening + name + closing
	if !Reserved(p.tag.Body) {
		// The tag does not start with one of Argo's prefixes, and a value must not turn it into one that does.
		return p.source, nil
	}
	return e.replaceName(strings.TrimSpace(name), p)
}

func (e *evaluation) replaceExpression(p piece) (string, error) {
	compiled, err := e.compile(p.tag.Body)
	if IsMalformed(err) {
		return p.source, nil
	}
	if err != nil {
		return "", err
	}
	text, err := e.runText(compiled)
	if err == nil {
		return text, nil
	}
	if _, overspent := errors.AsType[*LimitError](err); overspent {
		return "", err
	}
	if missing, ok := errors.AsType[*MissingError](err); !e.Strict || ok && !Reserved(missing.Name) {
		return p.source, nil
	}
	return "", err
}
