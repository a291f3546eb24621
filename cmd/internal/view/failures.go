package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller"
)

const (
	// maxFailures is how many different failures of one workflow are drawn.
	maxFailures = 5
	// maxRerun is how many of the steps that a retry would run are named.
	maxRerun = 8
)

func (t Theme) failures(e controller.Explanation) (lines []string) {
	for _, f := range e.Failures[:min(len(e.Failures), maxFailures)] {
		lines = append(lines, t.failure(e, f)...)
	}
	if more := len(e.Failures) - maxFailures; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which -o json lists", more))
	}
	return lines
}

func (t Theme) failure(e controller.Explanation, f controller.Failure) []string {
	who := Brief(cmp.Or(f.Node, "the workflow"))
	if f.Alike > 0 {
		who += fmt.Sprintf(" and %d more", f.Alike)
	}
	lines := []string{"  " + t.paint(red, who) + " failed: " + cell(cmp.Or(f.Message, "no message says why"))}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, t.detail(label, text))
		}
	}
	add("cause", cell(f.Meaning))
	if f.NeverRan != nil {
		add("cause", "it never ran: "+delay(*f.NeverRan))
	}
	lines = append(lines, t.warning(f.Warning)...)
	if f.ExitCode != nil {
		exit := fmt.Sprintf("code %d", *f.ExitCode)
		if f.Signal != "" {
			exit += ", which stands for " + f.Signal
		}
		add("exit", exit)
	}
	if f.Attempts > 0 {
		add("tries", strings.TrimSuffix(fmt.Sprintf("%d; %s", f.Attempts, Brief(f.GaveUp)), "; "))
	}
	if f.Host != "" {
		add("pod", Brief(f.Pod)+" on "+Brief(f.Host))
	}
	if f.Log != nil {
		add("log", wholeLog(e, f))
	}
	for _, line := range f.LastLines {
		lines = append(lines, t.faint("    | ")+LogLine(line))
	}
	return lines
}

func wholeLog(e controller.Explanation, f controller.Failure) string {
	var places []string
	if f.Log.Container != "" || f.Log.Unknown {
		command := "kubectl logs -n " + ShellWord(e.Namespace) + " " + ShellWord(f.Pod) + " -c " + ShellWord(cmp.Or(f.Log.Container, "main"))
		places = append(places, command)
	}
	if f.Log.Artifact != "" {
		places = append(places, "archived as the artifact "+Brief(f.Log.Artifact)+", at "+Brief(f.Log.Key))
	}
	return cmp.Or(strings.Join(places, "; "), "gone with its pod; set archiveLogs to keep all of it")
}

func delay(d controller.Delay) string {
	text := d.Stage + " for " + span(time.Duration(d.Seconds*float64(time.Second)).Round(time.Second))
	if d.Cause != "" {
		text += ": " + Brief(d.Cause)
	}
	return text
}

// afterwards says what held a finished workflow up, and what a retry would do.
func (t Theme) afterwards(e controller.Explanation) (lines []string) {
	for _, d := range e.Delays {
		who := Brief(cmp.Or(d.Node, "the workflow"))
		if d.Alike > 0 {
			who += fmt.Sprintf(" and %d more", d.Alike)
		}
		lines = append(lines, "  "+t.paint(cyan, who)+" waited: "+delay(d))
	}
	if len(e.Delays) > 0 {
		lines = append(lines, t.detail("more", "oarlock timeline "+ShellWord(e.Namespace+"/"+e.Name)))
	}
	r := e.Retry
	switch {
	case r == nil:
		return lines
	case r.Refusal != "":
		return append(lines, "  A retry would be refused: "+Brief(r.Refusal))
	}
	text := "  A retry would run no step again"
	if len(r.Again) > 0 {
		text = "  A retry would run again: " + firstOf(r.Again)
	}
	if lines = append(lines, text); len(r.Then) > 0 {
		lines = append(lines, t.detail("then", firstOf(r.Then)))
	}
	if r.Kept > 0 {
		lines = append(lines, t.detail("keep", fmt.Sprintf("%d that succeeded", r.Kept)))
	}
	switch {
	case r.Client != "argo":
		return append(lines, t.detail("with", "Retry in Kubeflow Pipelines"))
	case e.Archived:
		return append(lines, t.detail("with", "argo archive retry "+ShellWord(e.UID)))
	}
	return append(lines, t.detail("with", "argo retry -n "+ShellWord(e.Namespace)+" "+ShellWord(e.Name)))
}

func firstOf(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), maxRerun)] {
		shown = append(shown, Brief(name))
	}
	if more := len(names) - len(shown); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	}
	return strings.Join(shown, ", ")
}
