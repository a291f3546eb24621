package statustext

import (
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// A node's name is the path to it from the root, which has the workflow's name. Each part builds on the name before it:
//
//	wf[0]                 the first group of a Steps template
//	wf[0].build           a step of that group
//	wf.build              a task of a DAG, or a container of a container set
//	wf.build(1:linux)     the second item of a loop
//	wf.build(2)           the third attempt
//	wf.build.onExit       an exit hook
//	wf.build.hooks.alert  a lifecycle hook
const (
	exitSuffix = ".onExit"
	hookInfix  = ".hooks."
)

var (
	attemptName   = regexp.MustCompile(`(?s)^(.*)\(\d+\)$`)
	hookName      = regexp.MustCompile(`(?s)^(.*)\.(?:onExit|hooks\.[^.]+)$`)
	attemptNumber = regexp.MustCompile(`\((\d{1,9})\)`)
	itemLabel     = regexp.MustCompile(`\(\d+:([^()]*)\)`)
	suffix        = regexp.MustCompile(`\([\d*]+(?::[^()]*)?\)|\(\*[^()]*\)`)
	groupIndex    = regexp.MustCompile(`\[\d+\]\.`)
	parentheses   = strings.NewReplacer("(", "", ")", "")
)

// GroupName names a group of a Steps node.
func GroupName(boundary string, index int) string { return boundary + "[" + strconv.Itoa(index) + "]" }

// MemberName names a step within its group, a task within its DAG, or a container within its Pod node.
func MemberName(within, member string) string { return within + "." + member }

// ItemName names an item of a step or task that loops. The label loses its parentheses, so that the name can be parsed.
func ItemName(step string, index int, label string) string {
	return step + "(" + strconv.Itoa(index) + ":" + parentheses.Replace(label) + ")"
}

// AttemptName names an attempt of a Retry node. The first has the number 0.
func AttemptName(retry string, number int) string { return retry + "(" + strconv.Itoa(number) + ")" }

// ExitHookName names the exit hook of a step or task, or the exit handler of a workflow.
func ExitHookName(subject string) string { return subject + exitSuffix }

// HookName names a lifecycle hook.
func HookName(subject, hook string) string { return subject + hookInfix + hook }

// Encloses reports whether the name inner is built on the name outer.
func Encloses(outer, inner string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && rest != "" && strings.IndexByte(".([", rest[0]) >= 0
}

// Around yields each name that a name may be built on, innermost first. Not all of them are those of nodes.
func Around(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := strings.LastIndexAny(name, ".(["); end > 0 && yield(name[:end]); {
			end = strings.LastIndexAny(name[:end], ".([")
		}
	}
}

// WithoutRoot returns a name without the workflow's, and reports whether it began with that: ".build" for "wf.build".
func WithoutRoot(workflow, name string) (string, bool) { return strings.CutPrefix(name, workflow) }

// Path returns a name without the workflow's and without its step groups: "build.link" for "wf[0].build[2].link".
func Path(workflow, name string) string {
	return strings.TrimPrefix(groupIndex.ReplaceAllString(strings.TrimPrefix(name, workflow), "."), ".")
}

// ItemIn returns the label of the innermost item that a node is or lies in.
func ItemIn(name string) (label string, ok bool) {
	items := itemLabel.FindAllStringSubmatch(name, -1)
	if items == nil {
		return "", false
	}
	return items[len(items)-1][1], true
}

// DisplayName returns a name without its boundary's, and without a step's group: "build(2)" for "wf[0].build(2)".
func DisplayName(boundary, name string) string {
	rest := strings.TrimPrefix(name, boundary)
	if _, member, ok := strings.Cut(rest, "."); ok {
		return member
	}
	return rest
}

// WithoutNumber returns a display name without its item and attempt: "build" for "build(1:linux)(2)".
func WithoutNumber(displayName string) string {
	name, _, _ := strings.Cut(displayName, "(")
	return name
}

// WithoutAttempts returns a name or path without the attempts in it: "train.fit(1:b)" for "train(0).fit(1:b)(2)".
func WithoutAttempts(path string) string {
	return strings.TrimPrefix(attemptNumber.ReplaceAllString(path, ""), ".")
}

// WithoutSuffixes returns a name or path without the items and attempts in it: "train.fit" for "train(0).fit(1:b)(2)".
func WithoutSuffixes(path string) string {
	return strings.TrimPrefix(suffix.ReplaceAllString(path, ""), ".")
}

// ParseSuffixes is WithoutSuffixes for what a person has written, in which * may stand for a number or an item. It
// reports whether all parentheses have those forms.
func ParseSuffixes(pattern string) (bare string, ok bool) {
	bare = WithoutSuffixes(pattern)
	if stem, open := strings.CutSuffix(bare, "(*"); open {
		bare = stem
	}
	return bare, !strings.ContainsAny(bare, "()")
}

// SplitSuffixes parts a name or path from the item and attempt that end it: "a(0).b" and "(1:x)(2)" for "a(0).b(1:x)(2)".
func SplitSuffixes(path string) (stem, item, attempt string) {
	stem = path
	if retry, ok := ParseAttempt(stem); ok {
		stem, attempt = retry, stem[len(retry):]
	}
	if open := strings.LastIndexByte(stem, '('); open >= 0 && strings.HasSuffix(stem, ")") {
		stem, item = stem[:open], stem[open:]
	}
	return stem, item, attempt
}

// MemberOf returns the step or task that a node belongs to, as the template of its boundary or group names it.
func MemberOf(within, name string) string { return WithoutNumber(DisplayName(within, name)) }

// GroupOf returns the name that the StepGroup or TaskGroup around a node would have, if the node's name suggests one.
func GroupOf(boundary, name string) (string, bool) {
	rest, inside := strings.CutPrefix(name, boundary)
	end := strings.IndexAny(rest, "](")
	if !inside || end < 0 {
		return "", false
	}
	if rest[end] == ']' {
		end++
	}
	return boundary + rest[:end], true
}

// Number returns k for the item "stem(k:label)" or the attempt "stem(k)", and otherwise -1.
func Number(stem, name string) int {
	rest, ok := strings.CutPrefix(name, stem)
	end := strings.IndexAny(rest, ":)")
	if !ok || end < 0 || rest[0] != '(' {
		return -1
	}
	number, err := strconv.Atoi(rest[1:end])
	if err != nil {
		return -1
	}
	return number
}

// RetryOf returns the name of the Retry node of a node that is flagged as retried: an attempt, or a container of one.
func RetryOf(name string) (string, bool) {
	end := strings.LastIndexByte(name, '(')
	return name[:max(end, 0)], end >= 0
}

// ParseAttempt returns the name of the Retry node, if a name has the form of an attempt's.
func ParseAttempt(name string) (retry string, ok bool) { return stem(attemptName, name) }

// ParseHook returns the name of the subject, if a name has the form of a hook's. A step named onExit has that form too.
func ParseHook(name string) (subject string, ok bool) { return stem(hookName, name) }

func stem(form *regexp.Regexp, name string) (string, bool) {
	parts := form.FindStringSubmatch(name)
	if parts == nil {
		return "", false
	}
	return parts[1], true
}

// MayBeHook is a quick test that holds of every name that ParseHook accepts.
func MayBeHook(name string) bool {
	return strings.HasSuffix(name, exitSuffix) || strings.Contains(name, hookInfix)
}

// AttemptsIn yields the Retry node's name and the number of each attempt that a node is or lies in, outermost first.
// It yields at most limit of them.
func AttemptsIn(name string, limit int) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for _, at := range attemptNumber.FindAllStringSubmatchIndex(name, limit) {
			number, _ := strconv.Atoi(name[at[2]:at[3]]) // The pattern admits only what fits.
			if !yield(name[:at[0]], number) {
				return
			}
		}
	}
}
