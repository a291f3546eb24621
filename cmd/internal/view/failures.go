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

	noMessage = "no message says why"
)

func (t Theme) failures(e controller.Explanation) (lines []string) {
	for _, f := range e.Failures[:min(len(e.Failures), maxFailures)] {
		lines = append(lines, t.failure(e, f)...)
	}
	if more := len(e.Failures) - maxFailures; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which -o json lists", more))
	}
	for _, f := range e.PassedOver[:min(len(e.PassedOver), maxNamed)] {
		lines = append(lines, "  It went on after "+t.paint(yellow, andAlike(f.Node, f.Alike))+" failed: "+Brief(cmp.Or(f.Message, noMessage)))
	}
	if more := len(e.PassedOver) - maxNamed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and after %d more, which -o json lists", more))
	}
	return lines
}

// andAlike names a node, or the workflow if it is empty, and counts those like it.
func andAlike(node string, alike int) string {
	who := Brief(cmp.Or(node, "the workflow"))
	if alike > 0 {
		who += fmt.Sprintf(" and %d more", alike)
	}
	return who
}

func (t Theme) failure(e controller.Explanation, f controller.Failure) []string {
	lines := []string{"  " + t.paint(red, andAlike(f.Node, f.Alike)) + " failed: " + cell(cmp.Or(f.Message, noMessage))}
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
		tries := strings.TrimSuffix(fmt.Sprintf("%d of %s", f.Attempts, Brief(f.AttemptsOf)), " of ")
		add("tries", strings.TrimSuffix(tries+"; "+Brief(f.GaveUp), "; "))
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
	text := d.Stage + " for " + span(duration(d.Seconds).Round(time.Second))
	if d.Cause != "" {
		text += ": " + Brief(d.Cause)
	}
	return text
}

// afterwards says what held a finished workflow up, and what a retry would do.
func (t Theme) afterwards(e controller.Explanation) (lines []string) {
	for _, d := range e.Delays {
		lines = append(lines, "  "+t.paint(cyan, andAlike(d.Node, d.Alike))+" waited: "+delay(d))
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
	if len(r.Left) > 0 {
		lines = append(lines, t.detail("leave", firstOf(r.Left)+" failed, and so fail again"))
	}
	return append(lines, t.detail("with", retryCommand(e)))
}

// retryCommand offers a new run where a retry cannot succeed.
func retryCommand(e controller.Explanation) string {
	if e.Retry.Client != "argo" {
		return "Retry in Kubeflow Pipelines"
	}
	prefix, subject := "argo ", " -n "+ShellWord(e.Namespace)+" "+ShellWord(e.Name)
	if e.Archived {
		prefix, subject = "argo archive ", " "+ShellWord(e.UID)
	}
	if len(e.Retry.Left) > 0 {
		return prefix + "retry" + subject + "; or, to start afresh, " + prefix + "resubmit" + subject
	}
	return prefix + "retry" + subject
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
