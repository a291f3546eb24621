package rig

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Visit returns a script for Shell that enters itself in the namespace's ledger, runs a script,
// and enters its leaving, however that comes about.
func Visit(script string) string {
	return `note() { echo "$1 ${MARK##*/} $(date +%s%N)" >>/marks/ledger; }; trap 'note out' EXIT; trap exit TERM; note in; ` + script
}

// A Stay is one run of a Visit. Out is zero until it has left.
type Stay struct {
	Workflow, Template string
	In, Out            time.Time
	// Company counts the steps that were in just after it came, itself included.
	Company int
}

// Stays returns what the steps have written in the ledger, in the order of their coming.
func (n *Namespace) Stays() (stays []Stay) {
	text, _ := os.ReadFile(filepath.Join(n.marks, "ledger")) // There is no file before the first visit.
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
		stays = append(stays, Stay{Workflow: workflow, Template: template, In: time.Unix(0, nanos), Company: len(inside)})
	}
	return stays
}
