package expr

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// What regular expressions cost. A search takes, at worst, every instruction at every byte.
const (
	patternByteCost = 256
	// classCost is for building one Unicode class or wide range.
	classCost       = 1 << 20
	instructionCost = 512 // to compile one
	searchCost      = 8   // to run one at one byte
	matchCost       = 512
)

func matches(text any, pattern string) (bool, error) {
	if text == nil {
		return false, nil
	}
	return regexp.MatchString(pattern, text.(string))
}

// payForPattern pays for compiling a pattern, and returns the cost of searching one byte.
// A pattern that does not parse costs nothing more.
func (b *budget) payForPattern(pattern string) (float64, error) {
	classes := strings.Count(pattern, `\p`) + strings.Count(pattern, `\P`) + strings.Count(pattern, `-\x{`)
	if err := b.spend(float64(patternByteCost*len(pattern) + classCost*classes)); err != nil {
		return 0, err
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0, nil
	}
	n := instructions(parsed)
	// Each step copies the positions of all groups.
	return n * (searchCost + float64(parsed.MaxCap())), b.spend(instructionCost * n)
}

func instructions(re *syntax.Regexp) float64 {
	n := 1.0
	if re.Op == syntax.OpLiteral {
		n = float64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= float64(max(re.Min, re.Max, 1))
	}
	return n
}

func (b *budget) payForSearch(pattern string, textLength float64) error {
	perByte, err := b.payForPattern(pattern)
	if err != nil {
		return err
	}
	return b.spend(perByte * textLength)
}

// searches estimates one search, given the positions of the pattern and the text.
func searches(pattern, text int) estimate {
	return func(b *budget, a arguments) error { return b.payForSearch(a.text(pattern), a.length(text)) }
}

// searchesAll estimates the cost of finding every match of argument 0 in argument 1, and of putting argument 2 in its
// place. Each search may read on to the end of the text, or hardly at all, and only running it tells which. So this
// runs the searches, through a reader that pays for every character.
func searchesAll(b *budget, a arguments) error {
	perByte, err := b.payForPattern(a.text(0))
	if err != nil {
		return err
	}
	// The added character is the one before the search, which ^ and \b need to see.
	probe, err := regexp.Compile(`(?s:.)(?:` + a.text(0) + `)`)
	if err != nil {
		return b.spend(perByte * a.length(1) * a.length(1))
	}
	found := 0.0
	for rest := "\n" + a.text(1); ; found++ {
		match := probe.FindReaderIndex(&meteredReader{Reader: strings.NewReader(rest), budget: b, cost: 2 * perByte})
		if err := b.spend(matchCost); err != nil {
			return err
		}
		if match == nil {
			break
		}
		_, last := utf8.DecodeLastRuneInString(rest[:match[1]])
		if match[1] == last { // an empty match: move on by one character
			last = 0
		}
		rest = rest[match[1]-last:]
	}
	return b.reserve(size{text: found*a.length(2) + a.count(2, "$")*a.length(1)})
}

// meteredReader ends early if the budget does.
type meteredReader struct {
	*strings.Reader
	budget *budget
	cost   float64
}

func (r *meteredReader) ReadRune() (rune, int, error) {
	if err := r.budget.spend(r.cost); err != nil {
		return 0, 0, err
	}
	return r.Reader.ReadRune()
}
