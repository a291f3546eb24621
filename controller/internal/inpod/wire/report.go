package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Report is what a helper says about a step.
type Report struct {
	// PodUID and Final matter for a task result, which may have been written by an earlier pod, or hold only progress.
	PodUID string `json:"-"`
	Final  bool   `json:"-"`
	// ArgoOutputs are the outputs of a task result that Argo's executor wrote, as it wrote them.
	ArgoOutputs json.RawMessage `json:"-"`

	Result     *string           `json:"result,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	// Error says why some output is missing.
	Error    string `json:"error,omitempty"`
	Progress string `json:"progress,omitempty"`
	// Artifacts names the outputs that were stored whole.
	Artifacts []string `json:"artifacts,omitempty"`
	// Verdict is set if the helper itself did the step's work, as for an HTTP template.
	Verdict *Verdict `json:"verdict,omitempty"`
}

// Verdict is a node's final phase and its message.
type Verdict struct {
	Phase   string `json:"phase"`
	Message string `json:"message,omitempty"`
}

// The phases of a Verdict.
const (
	Succeeded = "Succeeded"
	Failed    = "Failed"
	Errored   = "Error"
)

// The kubelet reads the last MaxMessage bytes of a termination message. Of those it keeps the first MaxPodMessages,
// divided by the number of containers in the pod. It leaves no sign of either cut.
const (
	MaxMessage     = 4096
	MaxPodMessages = 12288
)

const frameMark = "oarlock-report/"

// Frame returns the report as one line, to go before the user's own termination message.
func (r *Report) Frame() string {
	return frameMark + strconv.Itoa(version) + " " + string(marshal(r)) + "\n"
}

// ParseFrame splits a termination message into its report and the text that it would have had without one. The report
// is nil if there is none, or if it is damaged.
func ParseFrame(message string) (r *Report, text string, err error) {
	// The container runtime may put words of its own first, joined by ": ".
	before, frame, found := strings.Cut(message, frameMark)
	if !found || before != "" && !strings.HasSuffix(before, ": ") {
		return nil, message, nil
	}
	frame, after, _ := strings.Cut(frame, "\n")
	text = before + after
	if after == "" {
		text = strings.TrimSuffix(before, ": ")
	}
	format, body, _ := strings.Cut(frame, " ")
	if body != "" && format != strconv.Itoa(version) {
		return nil, text, fmt.Errorf("the report has format %.8q, and this controller reads format %d", format, version)
	}
	r = &Report{Final: true}
	switch err := json.NewDecoder(strings.NewReader(body)).Decode(r); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, text, errors.New("the kubelet cut the report short, because too many containers were added to the pod")
	case err != nil:
		return nil, text, fmt.Errorf("the report is damaged: %w", err)
	}
	return r, text, nil
}

// ValidProgress reports whether text is "done/total", with done at most total and total above zero.
func ValidProgress(text string) bool {
	d, t, _ := strings.Cut(text, "/")
	// 48 bits leave room to add up every node of a workflow.
	done, doneErr := strconv.ParseUint(d, 10, 48)
	total, totalErr := strconv.ParseUint(t, 10, 48)
	return doneErr == nil && totalErr == nil && total > 0 && done <= total
}
