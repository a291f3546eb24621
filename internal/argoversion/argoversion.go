// Package argoversion holds the few rules on which versions of Argo Workflows conflict.
//
// Oarlock accepts what any version from 3.4 to 4.1 accepts. Where two versions give the same input different
// meanings, --argo-version chooses. Other packages ask for a rule, and never compare versions themselves.
package argoversion

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
)

// Default is the version that is followed unless another is named.
const Default = "4.1"

// Rules say how a version departs from the default one, whose Rules are the zero value.
type Rules struct {
	// SharedTemplatesGoUnchecked makes a warning of a fault in a template that a templateRef reaches.
	// These versions did not validate one that had the name of a template they had seen already.
	SharedTemplatesGoUnchecked bool
	// SkippedOutputStaysText leaves a tag that names an output of a skipped step as it is written.
	SkippedOutputStaysText bool
	// SkippedOutputIsEmpty gives such a tag empty text, if it names an output parameter.
	SkippedOutputIsEmpty bool
	// TemplateInEveryContainer sets ARGO_TEMPLATE in each container of every step.
	TemplateInEveryContainer bool

	// BareLockHolders says that Argo reads a lock's holder only as a workflow's name or a node's ID, with no namespace.
	BareLockHolders bool
	// WorkflowGaugeByStatus labels the metric argo_workflows_gauge with status in place of phase.
	WorkflowGaugeByStatus bool
	// OldMetrics serves the metrics that Argo 3.6 renamed under their old names too, and without TLS by default.
	OldMetrics bool

	// AgentGoesUnpatched keeps the workflow's podSpecPatch from HTTP and plugin templates.
	AgentGoesUnpatched bool

	// HasSingularFields says that Argo still reads schedule, mutex and semaphore, so lint does not warn of them,
	// and a CronWorkflow that has both schedule and schedules follows the first.
	HasSingularFields bool
}

// argoVersion is a version of Argo.
type argoVersion struct{ major, minor, patch int }

// latest stands for the last patch of a minor version.
const latest = math.MaxInt

var supported = []string{"3.4", "3.5", "3.6", "3.7", "4.0", "4.1"}

// rules is the table of conflicts.
func (v argoVersion) rules() Rules {
	return Rules{
		SharedTemplatesGoUnchecked: v.before(3, 5, 14),
		SkippedOutputStaysText:     v.before(3, 7, 11) || v.major == 4 && v.before(4, 0, 2),
		SkippedOutputIsEmpty:       !v.before(3, 7, 13) && v.before(3, 7, 16) || !v.before(4, 0, 4) && v.before(4, 0, 7),
		TemplateInEveryContainer:   v.before(3, 6, 0),

		BareLockHolders:       v.before(3, 5, 11),
		WorkflowGaugeByStatus: v.major == 3 && !v.before(3, 6, 0),
		OldMetrics:            v.before(3, 6, 0),

		AgentGoesUnpatched: v.before(3, 5, 3),

		HasSingularFields: v.major == 3,
	}
}

func (v argoVersion) before(major, minor, patch int) bool {
	return cmp.Or(cmp.Compare(v.major, major), cmp.Compare(v.minor, minor), cmp.Compare(v.patch, patch)) < 0
}

var form = regexp.MustCompile(`^v?((\d)\.(\d))(?:\.(\d{1,3}))?$`)

// Parse returns the rules of a version such as 3.6, 3.7.10 or v3.7.10. A version with no patch number means its last patch.
// The empty string means Default.
func Parse(version string) (Rules, error) {
	parts := form.FindStringSubmatch(cmp.Or(version, Default))
	if parts == nil || !slices.Contains(supported, parts[1]) {
		return Rules{}, fmt.Errorf("want a version of Argo from %s to %s, such as 3.6 or 3.7.10", supported[0], supported[len(supported)-1])
	}
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		if err != nil {
			return latest // Only the patch can be absent.
		}
		return n
	}
	return argoVersion{number(parts[2]), number(parts[3]), number(parts[4])}.rules(), nil
}
