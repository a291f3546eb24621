package expr

import (
	"fmt"
	"slices"
	"strings"
)

// Result is what a `depends` term asks of a task.
type Result string

// The results.
const (
	// Bare is a task's name alone. It stands for Succeeded, Skipped or Daemoned,
	// and for whatever that task's continueOn allows.
	Bare         Result = ""
	Succeeded    Result = "Succeeded"
	Failed       Result = "Failed"
	Errored      Result = "Errored"
	Skipped      Result = "Skipped"
	Omitted      Result = "Omitted"
	Daemoned     Result = "Daemoned"
	AnySucceeded Result = "AnySucceeded"
	AllFailed    Result = "AllFailed"
)

var namedResults = []Result{Succeeded, Failed, Errored, Skipped, Omitted, Daemoned, AnySucceeded, AllFailed}

// Term is one `task` or `task.Result`.
type Term struct {
	Task   string
	Result Result
}

// Depends is a parsed `depends` field.
type Depends struct {
	terms []Term
	holds condition
}

// hasResult reports whether a task has a result.
type hasResult = func(task string, result Result) bool

type condition func(has hasResult) bool

// Terms lists the terms as written, repeats included. The caller must not change the list.
func (d *Depends) Terms() []Term { return d.terms }

// Eval reports whether the condition holds, given which terms do.
func (d *Depends) Eval(has hasResult) bool { return d.holds(has) }

// ParseDepends reads terms joined by !, == and !=, &&, || and ?: (tightest first), and parentheses.
// That is all that Argo can use of expr-lang, as it takes every word for the name of a task.
func ParseDepends(text string) (*Depends, error) {
	p := dependsParser{rest: text}
	holds := p.choice()
	p.skipSpace()
	if p.rest != "" {
		p.expected("&& or ||")
	}
	if p.err != nil {
		return nil, fmt.Errorf("invalid depends %q: %w", Excerpt(text), p.err)
	}
	return &Depends{terms: p.terms, holds: holds}, nil
}

// dependsParser is a recursive-descent parser. After its first error it drops the rest of the text, so that parsing
// ends.
type dependsParser struct {
	rest  string
	depth int
	terms []Term
	err   error
}

func (p *dependsParser) fail(err error) {
	if p.err == nil {
		p.err, p.rest = err, ""
	}
}

func (p *dependsParser) expected(what string) {
	if p.rest == "" {
		p.fail(fmt.Errorf("expected %s at the end", what))
		return
	}
	p.fail(fmt.Errorf("expected %s at %q", what, Excerpt(p.rest)))
}

func (p *dependsParser) skipSpace() { p.rest = strings.TrimSpace(p.rest) }

func (p *dependsParser) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *dependsParser) choice() condition {
	test := p.or()
	if !p.take("?") {
		return test
	}
	p.descend()
	defer p.ascend()
	then := p.choice()
	if !p.take(":") {
		p.expected(`":"`)
	}
	otherwise := p.choice()
	return func(has hasResult) bool {
		if test(has) {
			return then(has)
		}
		return otherwise(has)
	}
}

// descend enters a level of nesting, and ascend leaves it.
func (p *dependsParser) descend() {
	p.depth++
	if p.depth > maxDepth {
		p.fail(errTooDeep)
	}
}

func (p *dependsParser) ascend() { p.depth-- }

func (p *dependsParser) or() condition  { return p.chain("||", p.and) }
func (p *dependsParser) and() condition { return p.chain("&&", p.comparison) }

// chain reads operands that are joined by || or by &&.
func (p *dependsParser) chain(operator string, operand func() condition) condition {
	// One operand with this value decides the whole chain.
	decisive := operator == "||"
	operands := []condition{operand()}
	for p.take(operator) {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return func(has hasResult) bool {
		for _, holds := range operands {
			if holds(has) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

func (p *dependsParser) comparison() condition {
	left := p.operand()
	equal := p.take("==")
	if !equal && !p.take("!=") {
		return left
	}
	// A chain of these has the same value however it is grouped.
	p.descend()
	defer p.ascend()
	right := p.comparison()
	return func(has hasResult) bool { return (left(has) == right(has)) == equal }
}

func (p *dependsParser) operand() condition {
	p.descend()
	defer p.ascend()
	switch {
	case p.take("!"):
		holds := p.operand()
		return func(has hasResult) bool { return !holds(has) }
	case p.take("("):
		holds := p.choice()
		if !p.take(")") {
			p.expected(`")"`)
		}
		return holds
	}
	term := p.term()
	p.terms = append(p.terms, term)
	return func(has hasResult) bool { return has(term.Task, term.Result) }
}

func (p *dependsParser) term() Term {
	term := Term{Task: p.word()}
	if term.Task == "" {
		p.expected("a task's name")
	}
	var dotted bool
	if p.rest, dotted = strings.CutPrefix(p.rest, "."); dotted {
		term.Result = Result(p.word())
		if !slices.Contains(namedResults, term.Result) {
			p.fail(fmt.Errorf("task result '%s' for task '%s' is invalid: use one of %v",
				Excerpt(string(term.Result)), Excerpt(term.Task), namedResults))
		}
	}
	return term
}

func (p *dependsParser) word() string {
	text := p.rest
	p.rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	return text[:len(text)-len(p.rest)]
}
