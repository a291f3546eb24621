package expr

import "fmt"

// CheckWhenSyntax returns the error that When gives for a text that does not parse. It evaluates nothing.
func CheckWhenSyntax(text string) (err error) {
	defer func() {
		// govaluate panics on some malformed text, such as a final backslash.
		if recover() != nil {
			err = fmt.Errorf("invalid 'when' expression '%s': it is malformed", excerpt(text))
		}
	}()
	if _, err := parseWhen(text); err != nil {
		return fmt.Errorf("invalid 'when' expression '%s': %w", excerpt(text), err)
	}
	return nil
}
