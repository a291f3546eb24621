package manifest

import "fmt"

// These keep the worst file under a second and 256 MiB. docs/reference/limits.md lists them.
const (
	maxFileSize = 8 << 20
	// maxMarks bounds the parser's tree before it is built. See countMarks.
	maxMarks     = 250_000
	maxDocuments = 10_000
	// maxDepth leaves room for inline templates nested as deep as calls may be.
	maxDepth = 512
	// maxValues and maxExpandedSize bound a file once its aliases and merge keys are expanded.
	maxValues       = 500_000
	maxExpandedSize = 16 << 20
	// maxObjectSize is the most that an API server accepts in a request.
	maxObjectSize = 3 << 20
	// maxProblems bounds what reading one file reports.
	maxProblems = 100
)

var (
	errTooDeep  = fmt.Errorf("values are nested more than %d deep, or an alias holds itself", maxDepth)
	errTooLarge = fmt.Errorf("with its aliases expanded, the file passes the limit of %d values or %d MiB",
		maxValues, maxExpandedSize>>20)
	errTooManyDocuments = fmt.Errorf("the file has more than %d documents, which is the limit", maxDocuments)
)

// countMarks counts the punctuation that can start a value. Each mark starts at most two. Marks inside strings count
// too, since leaving them out would take a parser.
func countMarks(text []byte) (marks int) {
	for i, b := range text {
		switch b {
		case ',', ':', '[', '{', '?':
			marks++
		case '-':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				marks++
			}
		}
	}
	return marks
}
