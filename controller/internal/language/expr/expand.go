package expr

import (
	"errors"
	"strings"
)

// Expand replaces the tags of a text. A tag that names no variable stays as it is,
// unless env is Strict and the name Reserved. So does a malformed expression, which may be another tool's.
func Expand(text string, env Env) (string, error) {
	if !strings.Contains(text, opening) {
		return text, nil
	}
	return newEvaluation(env).expand(text)
}

func (e *evaluation) expand(text string) (string, error) {
	var out strings.Builder
	for p := range pieces(text) {
		value, err := e.replacement(p)
		if err == nil {
			err = e.emit(len(value))
		}
		if err != nil {
			return "", err
		}
		out.WriteString(value)
	}
	return out.String(), nil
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
	return e.replaceName(p.tag.Body, p.source, Reserved(p.tag.Body))
}

func (e *evaluation) replaceName(name, otherwise string, reserved bool) (string, error) {
	if value, ok := e.Vars.Lookup(name); ok {
		return value, e.spend(float64(InsertCost * len(value)))
	}
	if e.Strict && reserved {
		return "", &MissingError{Name: name}
	}
	return otherwise, nil
}

func (e *evaluation) replacePartial(p piece) (string, error) {
	var name strings.Builder
	for _, inner := range p.inner {
		part, err := e.replacement(inner)
		if err == nil {
			err = e.emit(len(part))
		}
		if err != nil {
			return "", err
		}
		name.WriteString(part)
	}
	built := opening + name.String() + closing
	if !Reserved(p.tag.Body) {
		// The author did not start one of our names, so a value must not make it one.
		return built, nil
	}
	return e.replaceName(strings.TrimSpace(name.String()), built, true)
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
