package stages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// The record is the value of api.AnnotationTimeline. docs/design/timeline.md gives its format.
const (
	// MaxSize is the most bytes that a record takes. A longer one is not read.
	MaxSize = 32 << 10
	version = "1"
	// tick is the unit of all times in it.
	tick = 10 * time.Millisecond
	// maxTicks is ten years, and keeps sums of forged numbers from overflowing.
	maxTicks = int64(10 * 365 * 24 * time.Hour / tick)
)

// letters has the first letter of a stage's field for each of kinds. The last is for a gap between two stages.
const letters = "qlosiprub_"

var kinds = []Kind{Queued, Lock, Quota, Scheduling, Starting, Pulling, Running, Suspended, Backoff, ""}

// keyOf shortens a node's ID. It reports false for one that no controller would have made.
func keyOf(workflow, id string) (string, bool) {
	switch id {
	case "":
		return "", true
	case workflow:
		return ".", true
	}
	hash, ok := strings.CutPrefix(id, workflow+"-")
	return hash, ok && hash != "" && strings.Trim(hash, "0123456789") == ""
}

func idOf(workflow, key string) string {
	switch key {
	case "":
		return ""
	case ".":
		return workflow
	}
	return workflow + "-" + key
}

// Encode returns the record to store in a workflow, in at most room bytes. It is empty if there is nothing to store.
// If not all steps fit, those that tell least are given up for good, so that the Recorder is bounded too.
func (r *Recorder) Encode(wf *api.Workflow, room int) string {
	var entries []entry
	for id, s := range r.steps {
		// The next owner can tell the rest of an open step from its pod.
		if key, ok := keyOf(wf.Name, id); ok && len(s.sequence) > 0 && (!s.open() || s.hasCause()) {
			entries = append(entries, entry{id: id, key: key, step: s, worth: s.worth(wf.Status.Nodes[id]), length: s.length()})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(b.length, a.length), strings.Compare(a.key, b.key))
	})
	e := encoder{origin: wf.CreationTimestamp.Time, room: min(room, MaxSize), indexes: map[string]int{}}
	e.entries = strconv.AppendInt([]byte(version+" "), e.origin.Unix(), 10)
	header := len(e.entries)
	for i, next := range entries {
		if !e.add(next.key, next.sequence) {
			r.giveUp(entries[i:])
			break
		}
	}
	if len(e.entries) == header {
		return ""
	}
	return string(e.entries) + string(e.causes)
}

func (r *Recorder) giveUp(entries []entry) {
	for _, e := range entries {
		if !e.open() {
			delete(r.steps, e.id)
		}
	}
}

type entry struct {
	*step
	id, key string
	worth   int
	length  time.Duration
}

func (s sequence) hasCause() bool {
	return slices.ContainsFunc(s, func(stage Stage) bool { return stage.Cause != "" && !stage.brief() })
}

// worth ranks steps: the workflow itself, then failures, then waits that have a cause, and then the rest.
func (s sequence) worth(n *api.Node) int {
	switch {
	case n == nil:
		return 3
	case n.Phase.Unsuccessful():
		return 2
	case s.hasCause():
		return 1
	}
	return 0
}

func (s sequence) length() time.Duration {
	last := s[len(s)-1]
	return later(last.Start, last.End).Sub(s[0].Start)
}

type encoder struct {
	origin          time.Time
	room            int
	entries, causes []byte
	indexes         map[string]int
}

func (e *encoder) ticks(t time.Time) int64 { return int64(t.Truncate(tick).Sub(e.origin) / tick) }

// add appends one node's entry, and reports whether it fitted. If not, nothing more may be added.
func (e *encoder) add(key string, stages sequence) bool {
	at := e.ticks(stages[0].Start)
	entries, causes := strconv.AppendInt(append(e.entries, ";"+key+"="...), at, 10), e.causes
	for i, s := range stages {
		start, end, last := e.ticks(s.Start), e.ticks(later(s.Start, s.End)), i == len(stages)-1
		if start > at {
			entries = strconv.AppendInt(append(entries, ",_"...), start-at, 10)
		}
		if at = end; end == start && !last {
			continue
		}
		entries = append(entries, ',', letters[slices.Index(kinds, s.Kind)])
		if !s.open() {
			entries = strconv.AppendInt(entries, end-start, 10)
		}
		// The cause of a step's last stage may be why it failed, however soon.
		if s.Cause == "" || s.brief() && !last {
			continue
		}
		if _, known := e.indexes[s.Cause]; !known {
			e.indexes[s.Cause], causes = len(e.indexes), append(causes, "\n"+s.Cause...)
		}
		entries = strconv.AppendInt(append(entries, ':'), int64(e.indexes[s.Cause]), 10)
	}
	if len(entries)+len(causes) > e.room {
		return false
	}
	e.entries, e.causes = entries, causes
	return true
}

// decode reads a workflow's record. It leaves out what it cannot read, and what a copy or a retry has left behind.
func decode(wf *api.Workflow) map[string]*step {
	steps, record := map[string]*step{}, wf.Annotations[api.AnnotationTimeline]
	record, ok := strings.CutPrefix(record, version+" ")
	if !ok || len(record) > MaxSize {
		return steps
	}
	lines := strings.Split(record, "\n")
	header, entries, _ := strings.Cut(lines[0], ";")
	seconds, err := strconv.ParseUint(header, 10, 33)
	if err != nil {
		return steps
	}
	origin := time.Unix(int64(seconds), 0)
	for entry := range strings.SplitSeq(entries, ";") {
		key, fields, _ := strings.Cut(entry, "=")
		id, s := idOf(wf.Name, key), &step{sequence: decodeStages(origin, strings.Split(fields, ","), lines[1:])}
		if s.isOf(wf, id) && (id != "" || origin.Equal(wf.CreationTimestamp.Time)) {
			steps[id] = s
		}
	}
	return steps
}

// decodeStages returns nil for an entry that it cannot read.
func decodeStages(origin time.Time, fields, causes []string) (stages sequence) {
	offset, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil || offset > maxTicks || offset < -maxTicks || len(fields) > 2*maxStages {
		return nil
	}
	at := origin.Add(time.Duration(offset) * tick)
	for _, field := range fields[1:] {
		if field == "" || !strings.Contains(letters, field[:1]) || stages.open() {
			return nil
		}
		s := Stage{Kind: kinds[strings.IndexByte(letters, field[0])], Start: at}
		length, cause, _ := strings.Cut(field[1:], ":")
		if i, err := strconv.Atoi(cause); err == nil && i >= 0 && i < len(causes) {
			s.Cause = oneLine(causes[i])
		}
		if length != "" {
			ticks, err := strconv.ParseInt(length, 10, 64)
			if err != nil || ticks < 0 || ticks > maxTicks {
				return nil
			}
			at = at.Add(time.Duration(ticks) * tick)
			s.End = at
		}
		if s.Kind != "" {
			stages = append(stages, s)
		}
	}
	if len(stages) > maxStages {
		return nil
	}
	return stages
}
