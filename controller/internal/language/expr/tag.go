package expr

import (
	"iter"
	"strings"
)

const (
	opening = "{{"
	closing = "}}"
)

// Tag is one {{...}} of a text.
type Tag struct {
	// Body is what stands between the braces, trimmed, and without an expression's "=".
	Body string
	// Expression marks {{=...}}.
	Expression bool
	// Partial marks a name that inner tags complete, as in {{steps.{{item}}.id}}.
	// Body is then its fixed start, and the inner tags are listed after it.
	Partial bool
}

// Tags lists the tags of a text, other tools' included.
func Tags(text string) []Tag {
	var tags []Tag
	for p := range pieces(text) {
		if p.tag != nil {
			tags = append(tags, *p.tag)
		}
		for _, inner := range p.inner {
			if inner.tag != nil {
				tags = append(tags, *inner.tag)
			}
		}
	}
	return tags
}

// piece is a stretch of text: plain, or one tag.
type piece struct {
	source string
	tag    *Tag
	// inner is what stands between the braces of a partial tag.
	inner []piece
}

// maxNameParts bounds the pieces that one name is built from.
const maxNameParts = 32

// pieces cuts a text up. Joined, the sources are the text again.
func pieces(text string) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for rest := text; rest != ""; {
			p := firstPiece(rest)
			if !yield(p) {
				return
			}
			rest = rest[len(p.source):]
		}
	}
}

// firstPiece follows Argo: a tag runs from the first "{{" to the next "}}".
func firstPiece(text string) piece {
	if start := strings.Index(text, opening); start > 0 {
		return piece{source: text[:start]}
	}
	end := strings.Index(text, closing)
	if end < 0 || !strings.HasPrefix(text, opening) {
		return piece{source: text}
	}
	body := text[len(opening):end]
	nested := strings.LastIndex(body, opening)
	if nested <= 0 || body[0] == '=' {
		return wholeTag(text[:end+len(closing)])
	}
	if p, ok := partialTag(text); ok {
		return p
	}
	// The outer braces belong to another tool, or never close.
	return piece{source: text[:len(opening)+nested]}
}

func wholeTag(source string) piece {
	body, isExpression := strings.CutPrefix(source[len(opening):len(source)-len(closing)], "=")
	return piece{source: source, tag: &Tag{Body: strings.TrimSpace(body), Expression: isExpression}}
}

// partialTag reads a tag that holds other tags, one level deep.
func partialTag(text string) (piece, bool) {
	var inner []piece
	rest := text[len(opening):]
	for len(inner) < maxNameParts {
		before, _, closed := strings.Cut(rest, closing)
		if !closed {
			break
		}
		plain, body, more := strings.Cut(before, opening)
		if strings.Contains(plain, "{") || strings.Contains(body, "{") {
			break
		}
		inner = append(inner, piece{source: plain})
		end := len(before) + len(closing)
		if !more {
			tag := &Tag{Body: strings.TrimSpace(inner[0].source), Partial: true}
			return piece{source: text[:len(text)-len(rest)+end], tag: tag, inner: inner}, true
		}
		inner = append(inner, wholeTag(rest[len(plain):end]))
		rest = rest[end:]
	}
	return piece{}, false
}
