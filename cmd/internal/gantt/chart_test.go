package gantt

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/api"
)

var origin = time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC)

func at(second int) metav1.Time {
	return metav1.NewTime(origin.Add(time.Duration(second) * time.Second))
}

type task struct {
	name       string
	start, end int
	after      string
}

func dagOf(end int, tasks ...task) *api.Workflow {
	wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w", CreationTimestamp: at(0)}, Status: api.Status{Phase: api.Succeeded, FinishedAt: at(end)}}
	nodes := map[string]*api.Node{"w": {ID: "w", Name: "w", Type: api.TypeDAG, Phase: api.Succeeded, StartedAt: at(0), FinishedAt: at(end)}}
	for _, t := range tasks {
		nodes[t.name] = &api.Node{
			ID: t.name, Name: "w." + t.name, DisplayName: t.name, Type: api.TypeSuspend, BoundaryID: "w",
			Phase: api.Succeeded, StartedAt: at(t.start), FinishedAt: at(t.end),
		}
		for before := range strings.FieldsSeq(t.after) {
			nodes[before].Children = append(nodes[before].Children, t.name)
		}
	}
	wf.Status.Nodes = nodes
	return wf
}

func draw(t *testing.T, wf *api.Workflow) string {
	t.Helper()
	var c Chart
	// Seen at the start of time, every moment falls on its stored second.
	c.SeeWorkflow(wf, origin)
	var page strings.Builder
	if err := c.Write(&page, at(100).Time); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func criticalIn(page string) (names []string) {
	for _, match := range regexp.MustCompile(`critical" title="w\.(\w+)`).FindAllStringSubmatch(page, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestCriticalPath(t *testing.T) {
	daemon := dagOf(9, task{"db", 0, 9, ""}, task{"a", 1, 4, "db"}, task{"b", 4, 8, "a"})
	daemon.Status.Nodes["db"].PodIP = "10.0.0.1"
	cycle := dagOf(2, task{"a", 0, 1, ""}, task{"b", 1, 2, "a"})
	cycle.Status.Nodes["b"].Children = []string{"a", "gone"}
	for name, c := range map[string]struct {
		wf   *api.Workflow
		want string
	}{
		"the slower side of a diamond":        {dagOf(9, task{"a", 0, 1, ""}, task{"b", 1, 3, "a"}, task{"c", 1, 7, "a"}, task{"d", 7, 9, "b c"}), "a c d"},
		"a dependency before a coincidence":   {dagOf(9, task{"a", 0, 3, ""}, task{"other", 0, 4, ""}, task{"b", 4, 9, "a"}), "a b"},
		"the holder of a permit":              {dagOf(9, task{"a", 0, 1, ""}, task{"b", 1, 5, "a"}, task{"c", 5, 9, "a"}), "a b c"},
		"not a daemon, though that ends last": {daemon, "a b"},
		"edges that a client has broken":      {cycle, "a b"},
	} {
		if got := criticalIn(draw(t, c.wf)); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestSharesComeToTheWholeRun(t *testing.T) {
	page := draw(t, dagOf(10, task{"a", 1, 3, ""}, task{"aside", 1, 2, ""}, task{"b", 4, 9, "a"}))
	for _, want := range []string{"waiting <b>7s</b>", "between steps <b>3s</b>", "after 10s, with 4 nodes"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `"'><script>alert(1)</script><img src=x>`
	wf := dagOf(1, task{markup, 0, 1, ""})
	n := wf.Status.Nodes[markup]
	wf.Name, wf.Namespace, wf.Status.Message, wf.Status.Phase = markup, markup, markup, markup
	n.Message, n.HostNodeName, n.Phase, n.Type = markup, markup, markup, markup
	if page := draw(t, wf); strings.Contains(page, "<script") || strings.Contains(page, "<img") || !strings.Contains(page, "&lt;script&gt;") {
		t.Error(page)
	}
}

func TestTheAxisHasAFewTicksAtAnyScale(t *testing.T) {
	for length := time.Millisecond; length < 100*365*24*time.Hour/3; length *= 3 {
		if n := len(breakdown.Ticks(length, maxTicks)); n < 1 || n > 10 {
			t.Errorf("%s has %d ticks", length, n)
		}
	}
}
