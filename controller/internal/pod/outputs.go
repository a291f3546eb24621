package pod

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// LostReport returns a stand-in for a report that Assess needs and a live read did not find. With it, a step that
// succeeded ends in Error, and one that failed stays failed.
func LostReport(p *corev1.Pod) *wire.Report {
	cause := "they are neither in the termination message nor in a WorkflowTaskResult"
	l, _ := layoutOf(p)
	if t := (observed{p}).state(l.Reporter).Terminated; t != nil {
		if _, _, err := wire.ParseFrame(t.Message); err != nil {
			cause = err.Error()
		}
	}
	return &wire.Report{PodUID: string(p.UID), Final: true, Error: "the step's outputs were lost: " + cause}
}

// framedReport returns the report in the termination message of the container that delivers it, or nil.
func (v *view) framedReport() *wire.Report { return reportIn(v.state(v.Reporter)) }

func reportIn(s corev1.ContainerState) *wire.Report {
	if s.Terminated == nil {
		return nil
	}
	report, _, _ := wire.ParseFrame(s.Terminated.Message)
	return report
}

func (v *view) progress(report *wire.Report) string {
	if report != nil && wire.ValidProgress(report.Progress) {
		return report.Progress
	}
	if seed := v.Annotations[api.AnnotationProgress]; wire.ValidProgress(seed) {
		return seed
	}
	return ""
}

// outputs returns the node's outputs, or nil. Except for a plugin template, it takes from the report only what the
// template declares.
func (v *view) outputs(report *wire.Report) *api.Outputs {
	var out api.Outputs
	if t := v.state(mainName).Terminated; t != nil && (v.Call == "" || v.Call == api.TypePod) {
		out.ExitCode = new(strconv.Itoa(int(t.ExitCode)))
	}
	if v.Status.Phase == corev1.PodSucceeded || v.state(v.leadName()).Terminated != nil || report != nil && len(report.Artifacts) > 0 {
		report = cmp.Or(report, &wire.Report{})
		out.Result, out.Parameters, out.Artifacts = report.Result, v.Outputs, v.savedArtifacts(report)
		for i, p := range out.Parameters {
			if value, ok := report.Parameters[p.Name]; ok {
				out.Parameters[i].Value = new(api.Text(value))
			} else if fallback := fileDefault(p); fallback != nil {
				out.Parameters[i].Value = (*api.Text)(fallback)
			}
		}
		if v.Call == api.TypePlugin {
			out.Parameters = append(out.Parameters, v.undeclared(report)...)
		}
	}
	if out.ExitCode == nil && out.Result == nil && len(out.Parameters)+len(out.Artifacts) == 0 {
		return nil
	}
	return &out
}

// startOf returns when a container started. It is zero for one that never ran, which containerd dates to 1970.
func startOf(s corev1.ContainerState) time.Time {
	switch {
	case s.Running != nil:
		return s.Running.StartedAt.Time
	case s.Terminated != nil && s.Terminated.StartedAt.Unix() > 0:
		return s.Terminated.StartedAt.Time
	}
	return time.Time{}
}

func (v *view) startedAt() (first time.Time) {
	for _, c := range v.Status.ContainerStatuses {
		// The kubelet moves what it knew of a container that it has lost into the last state.
		at := cmp.Or(startOf(c.State), startOf(c.LastTerminationState))
		if slices.Contains(v.mains(), c.Name) && !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// neverStarted reports whether it is certain that no main container has run. A step that may have run must not run
// again.
func (v *view) neverStarted() bool {
	return v.startedAt().IsZero() && !slices.ContainsFunc(v.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return slices.Contains(v.mains(), c.Name) && (c.RestartCount > 0 || c.LastTerminationState.Terminated != nil)
	})
}

func (v *view) finishedAt(ranToEnd bool) time.Time {
	if !ranToEnd {
		return v.now
	}
	return cmp.Or(LastExit(v.statuses()), v.now)
}

// LastExit returns when the last of some containers exited. It is zero if none has.
func LastExit(containers []corev1.ContainerStatus) (last time.Time) {
	for _, c := range containers {
		if t := c.State.Terminated; t != nil && t.FinishedAt.After(last) {
			last = t.FinishedAt.Time
		}
	}
	return last
}

// savedArtifacts returns the records of the artifacts that the report says were stored. An optional one that was not
// stored is listed without a location.
func (v *view) savedArtifacts(report *wire.Report) (saved []storage.Artifact) {
	for _, a := range v.Artifacts {
		if !slices.Contains(report.Artifacts, a.Name) {
			if !a.Optional {
				continue
			}
			a.Location = storage.Location{}
		}
		saved = append(saved, a)
	}
	return saved
}

// undeclared returns the parameters that a plugin gave beyond those of its template.
func (v *view) undeclared(report *wire.Report) (extra []api.Parameter) {
	for _, name := range slices.Sorted(maps.Keys(report.Parameters)) {
		if !slices.ContainsFunc(v.Outputs, func(p api.Parameter) bool { return p.Name == name }) {
			extra = append(extra, api.Parameter{Name: name, Value: new(api.Text(report.Parameters[name]))})
		}
	}
	return extra
}
