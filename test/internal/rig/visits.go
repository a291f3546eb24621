package rig

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Visit wraps a script for Shell. It writes to the namespace's visit log when the script starts, and when it ends for any
// reason.
func Visit(script string) string {
	return `note() { echo "$1 ${MARK##*/} $(date +%s%N)" >>/marks/visits; }; trap 'note out' EXIT; trap exit TERM; note in; ` + script
}

// A Stay is one run of a Visit. Out is zero until the script has ended.
type Stay struct {
	Workflow, Template string
	In, Out            time.Time
	// Concurrent counts the steps that were running just after this one started, itself included.
	Concurrent int
}

// Stays returns the visit log, in the order in which the steps started.
func (n *Namespace) Stays() (stays []Stay) {
	text, _ := os.ReadFile(filepath.Join(n.marks, "visits")) // There is no file before the first visit.
	inside := map[string]int{}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) != 3 || !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		nanos, _ := strconv.ParseInt(words[2], 10, 64)
		if words[0] == "out" {
			stays[inside[words[1]]].Out = time.Unix(0, nanos)
			delete(inside, words[1])
			continue
		}
		inside[words[1]] = len(stays)
		workflow, template, _ := strings.Cut(words[1], ".")
		stays = append(stays, Stay{Workflow: workflow, Template: template, In: time.Unix(0, nanos), Concurrent: len(inside)})
	}
	return stays
}
