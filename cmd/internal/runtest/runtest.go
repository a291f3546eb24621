// Package runtest makes up runs, with the stages of their steps, for the tests of what draws and compares them.
package runtest

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/timeline"
)

// Hostile is text that would act on a terminal or a page, if it were not cleaned.
const Hostile = "\"'></pre><script>alert(1)</script><img src=x>\x1b[2J\x1b]0;title\a\u009b2J\u202e\u2066\r\nforged\u2028\xff"

// At returns the time that many seconds after every made-up run starts.
func At(second float64) time.Time {
	return time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC).Add(time.Duration(second * float64(time.Second)))
}

// A Part is a stage of a step.
type Part struct {
	Stage   string
	Seconds float64
	Cause   string
}

// Runs is a step's stage of running.
func Runs(seconds float64) Part { return Part{Stage: timeline.Running, Seconds: seconds} }

// A DAG is a workflow whose entrypoint is a DAG named main. It ends with its last task.
type DAG struct {
	*api.Workflow
	Spans map[string]timeline.Span
}

// New returns a DAG that has succeeded, with no tasks.
func New(name string) DAG {
	d := DAG{&api.Workflow{Status: api.Status{Phase: api.Succeeded, Nodes: map[string]*api.Node{}}}, map[string]timeline.Span{}}
	d.Namespace, d.Name, d.CreationTimestamp = "team", name, metav1.NewTime(At(0))
	d.Annotations = map[string]string{api.AnnotationTimeline: "1 0"}
	d.Spans[""] = timeline.Span{Start: At(0), End: At(0)}
	main := d.add(name, api.TypeDAG, d.Spans[""])
	main.BoundaryID, main.TemplateName = "", "main"
	return d
}

func (d DAG) add(name string, kind api.NodeType, span timeline.Span) *api.Node {
	n := &api.Node{
		ID: api.NodeID(d.Name, name), Name: name, DisplayName: strings.TrimPrefix(name, d.Name+"."), Type: kind, Phase: api.Succeeded,
		BoundaryID: d.Name, StartedAt: metav1.NewTime(span.Start), FinishedAt: metav1.NewTime(span.End),
	}
	d.Status.Nodes[n.ID], d.Spans[n.ID] = n, span
	return n
}

// Task adds a pod. One whose name has the form "loop(3)" lies in a group named "loop". A part whose stage is
// breakdown.Unknown takes time, and leaves no stage.
func (d DAG) Task(name string, start float64, parts ...Part) *api.Node {
	span := timeline.Span{Start: At(start), End: At(start)}
	for _, p := range parts {
		start += p.Seconds
		if p.Stage != breakdown.Unknown {
			span.Stages = append(span.Stages, timeline.Stage{Name: p.Stage, Cause: p.Cause, Start: span.End, End: At(start)})
		}
		span.End = At(start)
	}
	around := []string{"", d.Name}
	loop, _, isItem := strings.Cut(name, "(")
	if id := api.NodeID(d.Name, d.Name+"."+loop); isItem {
		if around = append(around, id); d.Status.Nodes[id] == nil {
			d.add(d.Name+"."+loop, api.TypeTaskGroup, timeline.Span{Start: span.Start, End: span.End})
		}
	}
	for _, id := range around {
		if outer := d.Spans[id]; span.End.After(outer.End) {
			outer.End = span.End
			if d.Spans[id] = outer; id != "" {
				d.Status.Nodes[id].FinishedAt.Time = span.End
			}
		}
	}
	n := d.add(d.Name+"."+name, api.TypePod, span)
	n.TemplateName = loop
	return n
}

// Fail fails a task, and with it its group and the workflow.
func (d DAG) Fail(n *api.Node, message string) {
	n.Phase, n.Message, d.Status.Phase = api.Failed, message, api.Failed
	for outer := timeline.Parent(d.Workflow, n); outer != nil; outer = timeline.Parent(d.Workflow, outer) {
		outer.Phase = api.Failed
	}
}

// Wait gives a wait to the node of an ID, or with no ID to the workflow.
func (d DAG) Wait(id string, start float64, p Part) {
	span := d.Spans[id]
	span.Waits = append(span.Waits, timeline.Stage{Name: p.Stage, Cause: p.Cause, Start: At(start), End: At(start + p.Seconds)})
	d.Spans[id] = span
}

// Run breaks the DAG down.
func (d DAG) Run() *breakdown.Run { return breakdown.New(d.Workflow, d.Spans) }

// FanOut returns a loop of items, of which 50 start every 10 seconds. Item 7 fails, item 70 waits for an image, and item
// 170 is slow.
func FanOut(items int) DAG {
	d := New("fan")
	d.Task("split", 0, Runs(5))
	for i := range items {
		parts := []Part{{Stage: timeline.Starting, Seconds: 1}, Runs(float64(4 + i%5))}
		switch i {
		case 70:
			parts[0] = Part{timeline.Pulling, 20, "the registry is slow"}
		case 170:
			parts[1] = Runs(45)
		}
		if n := d.Task(fmt.Sprintf("work(%d)", i), float64(5+i/50*10), parts...); i == 7 {
			d.Fail(n, "main: Error (exit code 3)")
		}
	}
	return d
}

// HostileRun returns a run that has Hostile in every text.
func HostileRun() *breakdown.Run {
	d := New(Hostile)
	d.Fail(d.Task(Hostile, 2, Part{timeline.Lock, 5, Hostile}, Part{Hostile, 5, Hostile}), Hostile)
	odd := d.Task("odd", 2, Runs(1))
	odd.Phase, odd.Type, odd.Message, odd.HostNodeName, odd.DisplayName = Hostile, Hostile, Hostile, Hostile, Hostile
	d.Wait("", 0, Part{timeline.Queued, 2, Hostile})
	d.Namespace, d.Status.Phase, d.Status.Message, d.Status.Nodes[d.Name].TemplateName = Hostile, Hostile, Hostile, Hostile
	run := d.Run()
	run.Notes = []string{Hostile}
	for _, b := range run.Bars {
		b.LastLines = []string{Hostile}
	}
	return run
}
