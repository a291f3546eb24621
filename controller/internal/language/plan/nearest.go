package plan

import (
	"iter"
	"slices"
	"strings"
)

const (
	// maxCandidates bounds the search for what a misspelled name meant.
	maxCandidates = 256
	// mostEdits is as far from a name as its misspelling may be.
	mostEdits = 2
)

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates iter.Seq[string]) string {
	if len(word) > maxNameLength {
		return ""
	}
	best, least := "", min(mostEdits, len(word)/3)+1
	tried := 0
	for candidate := range candidates {
		tried++
		if tried > maxCandidates {
			return ""
		}
		if gap := len(candidate) - len(word); gap > mostEdits || gap < -mostEdits || candidate == word {
			continue
		}
		d := editDistance(strings.ToLower(word), strings.ToLower(candidate))
		if d < least || d == least && candidate < best {
			best, least = candidate, d
		}
	}
	return best
}

// hint returns the "did you mean" that ends a message about an unknown name, or "".
func hint(word string, candidates iter.Seq[string]) string {
	if meant := Nearest(word, candidates); meant != "" {
		return "; did you mean '" + meant + "'?"
	}
	return ""
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
// It is exact up to mostEdits.
func editDistance(a, b string) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(last[j], row[j-1], last[j-1]) + 1
			switch {
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		if slices.Min(row) > mostEdits {
			return mostEdits + 1
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
