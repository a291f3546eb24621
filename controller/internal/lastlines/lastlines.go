// Package lastlines keeps the end of each failed step's log in its workflow, where it outlives the pod.
//
// The lines are the value of api.AnnotationLastLines: a JSON object from node IDs to text. When many steps fail, only some
// keep any, so that the value stays under [MaxSize]. The package does no I/O.
package lastlines

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

const (
	// Lines is how many lines of a log are kept at most.
	Lines = 20
	// MaxSize is the most bytes that all steps' lines take. A longer value is not read.
	MaxSize = 16 << 10
	// maxSteps bounds the steps that keep lines.
	maxSteps = 50
	// maxLine and maxText are the bytes that are kept of one line, and of one step.
	maxLine = 300
	maxText = 2000
)

// Kept holds the last lines of a workflow's failed steps, by node ID.
type Kept map[string]string

// Of returns those that a workflow stores. It leaves out any that a copy or a retry has left behind.
func Of(wf *api.Workflow) Kept {
	var kept Kept
	if stored := wf.Annotations[api.AnnotationLastLines]; stored == "" || len(stored) > MaxSize || json.Unmarshal([]byte(stored), &kept) != nil {
		return nil
	}
	maps.DeleteFunc(kept, func(id, _ string) bool { return !failed(wf.Status.Nodes[id]) })
	return kept
}

func failed(n *api.Node) bool { return n != nil && (n.Phase == api.Failed || n.Phase == api.Error) }

// Lines returns a node's lines, or nil.
func (k Kept) Lines(nodeID string) []string {
	if k[nodeID] == "" {
		return nil
	}
	return strings.Split(k[nodeID], "\n")
}

// Encode returns the value to store, which is empty if there are no lines.
func (k Kept) Encode() string {
	if len(k) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(k) // A map of strings always encodes.
	return strings.TrimSuffix(text.String(), "\n")
}

// Wanted returns those of the nodes that have just ended whose lines could be kept.
func (k Kept) Wanted(wf *api.Workflow, ended []*api.Node) (wanted []*api.Node) {
	for _, n := range ended {
		// A stop or a terminate must not wait for logs.
		if failed(n) && !statustext.SaysShutDown(n.Message) && (!k.full() || k.spare(wf, n) != "") {
			wanted = append(wanted, n)
		}
	}
	return wanted
}

// full reports whether another step's lines might not fit.
func (k Kept) full() bool {
	size := 0
	for id, text := range k {
		size += len(id) + encodedSize(text)
	}
	return len(k) >= maxSteps || size > MaxSize-maxText-500
}

// spare returns a node whose lines may make room for those of n, or "". That is an attempt which another has followed.
// Else, if n is the first of its template, it is one of the template that has most: a loop's items tend to fail alike.
func (k Kept) spare(wf *api.Workflow, n *api.Node) string {
	counts, most, mostCount := map[string]int{}, "", 0
	for _, id := range slices.Sorted(maps.Keys(k)) {
		old := wf.Status.Nodes[id]
		if old == nil || followed(wf, old) {
			return id
		}
		if counts[old.Template()]++; counts[old.Template()] > mostCount {
			most, mostCount = id, counts[old.Template()]
		}
	}
	if counts[n.Template()] > 0 {
		return ""
	}
	return most
}

func followed(wf *api.Workflow, n *api.Node) bool {
	retry, ok := statustext.ParseAttempt(n.Name)
	if !ok || !n.Flag.Retried {
		return false
	}
	next := statustext.AttemptName(retry, statustext.Number(retry, n.Name)+1)
	return wf.Status.Nodes[api.NodeID(wf.Name, next)] != nil
}

// With returns what is kept once the end of a node's log is added, if there is room for it.
func (k Kept) With(wf *api.Workflow, n *api.Node, log string) Kept {
	text, more := Clip(log), Kept{}
	maps.Copy(more, k)
	for text != "" && more.full() {
		spare := more.spare(wf, n)
		if spare == "" {
			return k
		}
		delete(more, spare)
	}
	if more[n.ID] = text; text == "" || len(more.Encode()) > MaxSize {
		return k
	}
	return more
}

// Clip returns as much of the end of a log as is kept of one step.
func Clip(log string) string {
	var lines []string
	size := 0
	for _, line := range slices.Backward(strings.Split(strings.TrimRight(log, "\r\n\t "), "\n")) {
		// A progress bar redraws its line, and a terminal shows the last of it.
		line = strings.TrimRight(line, "\r")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		if len(line) > maxLine {
			line = line[:maxLine] + "…"
		}
		if size += encodedSize(line); size > maxText || len(lines) == Lines {
			break
		}
		lines = append(lines, strings.ToValidUTF8(line, ""))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

// encodedSize is at least the bytes that text takes in JSON, with what parts it from the next.
func encodedSize(text string) int {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return len(encoded)
}

// Container returns the container whose log tells why a node failed, or "" if none has run. That is the one which
// its message blames, else the first that failed, and else the step's own.
func Container(n *api.Node, p *corev1.Pod) string {
	exit, _ := statustext.ParseExit(n.Message)
	best, bestRank := "", 0
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		ended, rank := c.State.Terminated, 0
		switch {
		case ended == nil && c.State.Running == nil:
		case c.Name == exit.Container:
			rank = 4
		case ended != nil && ended.ExitCode != 0 && c.Name == "main":
			rank = 3
		case ended != nil && ended.ExitCode != 0:
			rank = 2
		case c.Name == "main":
			rank = 1
		}
		if rank > bestRank {
			best, bestRank = c.Name, rank
		}
	}
	return best
}
