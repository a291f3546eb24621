package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LabelArchiving says how far a finished workflow is on its way into the archive.
const LabelArchiving = "workflows.argoproj.io/workflow-archiving-status"

// The values of LabelArchiving. Only the copy in the archive is ArchivePersisted.
const (
	ArchivePending   = "Pending"
	ArchiveDone      = "Archived"
	ArchivePersisted = "Persisted"
)

// TTLStrategy says how many seconds after its end a workflow is deleted.
type TTLStrategy struct {
	SecondsAfterCompletion *int32 `json:"secondsAfterCompletion,omitempty"`
	SecondsAfterSuccess    *int32 `json:"secondsAfterSuccess,omitempty"`
	SecondsAfterFailure    *int32 `json:"secondsAfterFailure,omitempty"`
}

// TTLStrategyIn returns the strategy of the first spec that has one that can be read, or nil.
func TTLStrategyIn(specs ...json.RawMessage) *TTLStrategy {
	for _, spec := range specs {
		var part struct {
			Strategy *TTLStrategy `json:"ttlStrategy"`
		}
		// The search spares most workflows a second decoding of their spec.
		if bytes.Contains(spec, []byte(`"ttlStrategy"`)) && json.Unmarshal(spec, &part) == nil && part.Strategy != nil {
			return part.Strategy
		}
	}
	return nil
}

// After returns the time to live of a workflow that ends in a phase, or nil if it is kept for ever. As in Argo,
// secondsAfterFailure does not apply to Error. s may be nil.
func (s *TTLStrategy) After(phase Phase) *int32 {
	switch {
	case s == nil || !phase.Completed():
		return nil
	case phase == Succeeded:
		return cmp.Or(s.SecondsAfterSuccess, s.SecondsAfterCompletion)
	case phase == Failed:
		return cmp.Or(s.SecondsAfterFailure, s.SecondsAfterCompletion)
	}
	return s.SecondsAfterCompletion
}

// Ending is the value of AnnotationFinished. With it, clean-up needs only a workflow's metadata.
type Ending struct {
	At time.Time
	// Generation is the one that the finishing commit made. In any other, the spec may give another TTL.
	Generation int64
	// TTL is in seconds, and nil if the workflow does not expire.
	TTL *int32
}

// String returns UNIX-SECONDS/GENERATION, followed by /TTL if there is one.
func (e Ending) String() string {
	text := fmt.Sprintf("%d/%d", e.At.Unix(), e.Generation)
	if e.TTL != nil {
		text += fmt.Sprintf("/%d", *e.TTL)
	}
	return text
}

// EndingOf reads a workflow's AnnotationFinished. It returns the zero Ending if that is missing or unreadable.
func EndingOf(meta *metav1.ObjectMeta) Ending {
	var numbers []int64
	for part := range strings.SplitSeq(meta.Annotations[AnnotationFinished], "/") {
		n, err := strconv.ParseInt(part, 10, 64)
		if err != nil {
			return Ending{}
		}
		numbers = append(numbers, n)
	}
	if len(numbers) < 2 {
		return Ending{}
	}
	e := Ending{At: time.Unix(numbers[0], 0).UTC(), Generation: numbers[1]}
	if len(numbers) > 2 {
		e.TTL = new(int32(numbers[2]))
	}
	return e
}
