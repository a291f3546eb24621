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
	// growthRoom is how many bytes of entries a record is expected to gain between two commits.
	growthRoom = 256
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
	r.updateEntries(wf)
	e := encoder{room: min(room, MaxSize), indexes: make(map[string]int, r.lastCauses)}
	e.entries = strconv.AppendInt(append(make([]byte, 0, r.lastSize), version+" "...), wf.CreationTimestamp.Unix(), 10)
	header := len(e.entries)
	for i, next := range r.entries {
		if !e.add(next) {
			r.giveUp(i)
			break
		}
	}
	r.lastSize, r.lastCauses = len(e.entries)+growthRoom, len(e.causes)
	if len(e.entries) == header {
		return ""
	}
	return e.String()
}

// updateEntries makes the entries of the unsettled steps anew. A long workflow's steps have mostly settled, and cost nothing here.
func (r *Recorder) updateEntries(wf *api.Workflow) {
	var changed []*entry
	for id := range r.unsettled {
		s, n := r.steps[id], wf.Status.Nodes[id]
		if s == nil || r.pods[id] == nil && r.waits[id] == nil && n != nil && n.Phase.Finished() {
			delete(r.unsettled, id)
		}
		if s == nil {
			continue
		}
		if s.entry = newEntry(wf, id, s.sequence); s.entry != nil {
			s.entry.worth, s.entry.outdated = s.entry.rank(n), r.unsettled[id]
			changed = append(changed, s.entry)
		}
	}
	slices.SortFunc(changed, compareEntries)
	kept := r.entries
	r.entries = make([]*entry, 0, len(kept)+len(changed))
	for _, e := range kept {
		if e.outdated {
			continue
		}
		for len(changed) > 0 && compareEntries(changed[0], e) < 0 {
			r.entries, changed = append(r.entries, changed[0]), changed[1:]
		}
		r.entries = append(r.entries, e)
	}
	r.entries = append(r.entries, changed...)
}

// unsettle has a step's entry made anew at each Encode, until its node has finished and nothing follows it.
func (r *Recorder) unsettle(id string, s *step) {
	if r.unsettled[id] = true; s.entry != nil {
		s.entry.outdated = true
	}
}

// compareEntries puts the entry that tells more first.
func compareEntries(a, b *entry) int {
	if order := cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(b.length, a.length)); order != 0 {
		return order
	}
	return strings.Compare(a.id, b.id)
}

// giveUp forgets the steps of the entries from an index on, unless they are open.
func (r *Recorder) giveUp(from int) {
	for _, e := range r.entries[from:] {
		if !r.steps[e.id].open() {
			delete(r.steps, e.id)
			e.outdated = true
		}
	}
}

// An entry is one step's part of the record.
type entry struct {
	id string
	// text lacks the numbers of the causes, which depend on the other entries.
	text   []byte
	causes []placedCause

	hasCause bool
	worth    int
	length   time.Duration
	// outdated says that the next Encode must not use it.
	outdated bool
}

// A placedCause is a cause, and the place in an entry's text at which its number goes.
type placedCause struct {
	at    int
	cause string
}

// newEntry returns nil for a step that is not to be stored.
func newEntry(wf *api.Workflow, id string, stages sequence) *entry {
	// The next owner can tell the rest of an open step from its pod.
	if len(stages) == 0 || stages.open() && !stages.hasCause() {
		return nil
	}
	key, ok := keyOf(wf.Name, id)
	if !ok {
		return nil
	}
	ticks := func(t time.Time) int64 { return int64(t.Truncate(tick).Sub(wf.CreationTimestamp.Time) / tick) }
	e := &entry{id: id, hasCause: stages.hasCause(), length: stages.length()}
	at := ticks(stages[0].Start)
	text := strconv.AppendInt(append(make([]byte, 0, 48), ";"+key+"="...), at, 10)
	for i, s := range stages {
		start, end, last := ticks(s.Start), ticks(later(s.Start, s.End)), i == len(stages)-1
		if start > at {
			text = strconv.AppendInt(append(text, ",_"...), start-at, 10)
		}
		if at = end; end == start && !last {
			continue
		}
		text = append(text, ',', letters[slices.Index(kinds, s.Kind)])
		if !s.open() {
			text = strconv.AppendInt(text, end-start, 10)
		}
		// The cause of a step's last stage may be why it failed, however soon.
		if s.Cause != "" && (!s.brief() || last) {
			text = append(text, ':')
			e.causes = append(e.causes, placedCause{len(text), s.Cause})
		}
	}
	e.text = text
	return e
}

func (s sequence) hasCause() bool {
	return slices.ContainsFunc(s, func(stage Stage) bool { return stage.Cause != "" && !stage.brief() })
}

// rank gives a step's worth: the workflow itself, then failures, then waits that have a cause, and then the rest.
func (e *entry) rank(n *api.Node) int {
	switch {
	case n == nil:
		return 3
	case n.Phase.Unsuccessful():
		return 2
	case e.hasCause:
		return 1
	}
	return 0
}

func (s sequence) length() time.Duration {
	last := s[len(s)-1]
	return later(last.Start, last.End).Sub(s[0].Start)
}

type encoder struct {
	room    int
	entries []byte
	// causes are in the order of their numbers, and take causesSize bytes with their line breaks.
	causes     []string
	causesSize int
	indexes    map[string]int
}

// add appends one node's entry, and reports whether it fitted. If not, nothing more may be added.
func (e *encoder) add(next *entry) bool {
	entries, causes, size, copied := e.entries, e.causes, e.causesSize, 0
	for _, c := range next.causes {
		index, known := e.indexes[c.cause]
		if !known {
			index = len(causes)
			e.indexes[c.cause], causes, size = index, append(causes, c.cause), size+len("\n")+len(c.cause)
		}
		entries, copied = strconv.AppendInt(append(entries, next.text[copied:c.at]...), int64(index), 10), c.at
	}
	if entries = append(entries, next.text[copied:]...); len(entries)+size > e.room {
		return false
	}
	e.entries, e.causes, e.causesSize = entries, causes, size
	return true
}

func (e *encoder) String() string {
	var record strings.Builder
	record.Grow(len(e.entries) + e.causesSize)
	record.Write(e.entries)
	for _, cause := range e.causes {
		record.WriteByte('\n')
		record.WriteString(cause)
	}
	return record.String()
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
