// Package lastlines keeps the end of each failed step's log in its workflow, where it outlives the pod.
//
// The lines are the value of api.AnnotationLastLines: a JSON object from nodes to text. When many steps fail, only some
// keep any, so that the value stays under [MaxSize]. The package does no I/O.
package lastlines

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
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
	var byKey map[string]string
	if stored := wf.Annotations[api.AnnotationLastLines]; stored == "" || len(stored) > MaxSize || json.Unmarshal([]byte(stored), &byKey) != nil {
		return nil
	}
	kept := Kept{}
	for key, text := range byKey {
		id, _, _ := strings.Cut(key, "@")
		if n := wf.Status.Nodes[id]; failed(n) && (key == id || key == keyOf(id, n)) {
			kept[id] = text
		}
	}
	return kept
}

// keyOf names one run of a node. A controller that keeps no lines leaves the old ones when it runs the node again.
func keyOf(id string, n *api.Node) string {
	if n == nil || n.FinishedAt.IsZero() {
		return id
	}
	return id + "@" + strconv.FormatInt(n.FinishedAt.Unix(), 10)
}

func failed(n *api.Node) bool { return n != nil && n.Phase.Unsuccessful() }

// Lines returns a node's lines, or nil.
func (k Kept) Lines(nodeID string) []string {
	if k[nodeID] == "" {
		return nil
	}
	return strings.Split(k[nodeID], "\n")
}

// Encode returns the value to store, which is empty if there are no lines.
func (k Kept) Encode(wf *api.Workflow) string {
	if len(k) == 0 {
		return ""
	}
	byKey := make(map[string]string, len(k))
	for id, text := range k {
		byKey[keyOf(id, wf.Status.Nodes[id])] = text
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(byKey) // A map of strings always encodes.
	return strings.TrimSuffix(text.String(), "\n")
}

// Wanted returns those of the nodes that have just ended whose lines could be kept. A loop's items tend to fail alike,
// so one node of each template comes before the rest.
func (k Kept) Wanted(wf *api.Workflow, ended []*api.Node) []*api.Node {
	var first, rest []*api.Node
	hasRoom := map[string]bool{}
	for _, n := range ended {
		// A stop or a terminate must not wait for logs.
		if !failed(n) || statustext.SaysShutDown(n.Message) {
			continue
		}
		room, known := hasRoom[n.Template()]
		if !known {
			room = !k.full() || k.spare(wf, n) != ""
			hasRoom[n.Template()] = room
		}
		switch {
		case room && known:
			rest = append(rest, n)
		case room:
			first = append(first, n)
		}
	}
	return append(first, rest...)
}

// full reports whether another step's lines might not fit.
func (k Kept) full() bool {
	size := 0
	for id, text := range k {
		size += len(id) + len(`"@1234567890":,`) + encodedSize(text)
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
	if more[n.ID] = text; text == "" || len(more.Encode(wf)) > MaxSize {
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
// its message blames, else the step's own, and else one that failed or was still at work. A helper comes last.
func Container(n *api.Node, p *corev1.Pod) string {
	exit, _ := statustext.ParseExit(n.Message)
	best, bestRank := "", 0
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		// One that waits to be restarted still has its log.
		ended, rank := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated), 0
		suspect := c.State.Running != nil || ended != nil && ended.ExitCode != 0
		switch {
		// A kubelet makes up this exit for a container that it has lost, or has never started.
		case c.State.Running == nil && (ended == nil || ended.Reason == "ContainerStatusUnknown"):
		case c.Name == exit.Container:
			rank = 6
		case suspect && c.Name == "main":
			rank = 5
		case suspect && c.Name != "wait" && c.State.Running == nil:
			rank = 4
		case c.Name == "main":
			rank = 3
		case suspect && c.Name != "wait":
			rank = 2
		case suspect:
			rank = 1
		}
		if rank > bestRank {
			best, bestRank = c.Name, rank
		}
	}
	return best
}
