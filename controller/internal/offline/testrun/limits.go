package testrun

import (
	"fmt"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Past these a test is taken to be endless. The engine's own limits would take minutes to reach.
const (
	maxAttempts = 1000
	maxPods     = 10_000
	maxNodes    = 30_000
)

// checkLimits finds a workflow that would go on for ever. It is called for each new pod, and whenever time is to pass.
func checkLimits(w *runner.Workflow, latest *api.Node, pods int) error {
	name := statustext.WithoutNumber(latest.DisplayName)
	for retry, number := range statustext.AttemptsIn(latest.Name, -1) {
		if number >= maxAttempts {
			return fmt.Errorf("the workflow does not end: %s has been tried %d times, and its retryStrategy allows more",
				pathOf(w.Workflow, &api.Node{Name: retry}), maxAttempts)
		}
	}
	reached := fmt.Sprintf("the test has started %d pods", maxPods)
	if len(w.Status.Nodes) > maxNodes {
		reached = fmt.Sprintf("it has more than %d nodes", maxNodes)
	} else if pods <= maxPods {
		return nil
	}
	depth, own := 0, map[string]bool{}
	cause := ""
	for n := latest; n != nil; n = w.Status.Nodes[n.BoundaryID] {
		if depth++; cause == "" && n.Template() != "" && own[n.Template()] {
			cause = fmt.Sprintf(", and the template %s calls itself", n.Template())
		}
		own[n.Template()] = true
	}
	return fmt.Errorf("the workflow does not end, or is too large to test: %s, which is the limit; %s is %d templates deep%s", reached, name, depth, cause)
}

// checkWaits applies the limits to the steps that need no pod.
func checkWaits(c *runner.Cluster) error {
	for _, w := range c.Workflows {
		if waits := w.Waits(); !w.Finished() && len(waits) > 0 {
			if n := w.Status.Nodes[waits[0].NodeID]; n != nil {
				if err := checkLimits(w, n, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
