package runner

import (
	"cmp"
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// report plays the helper's part: it returns what a pod that has ended says of its outputs. A pod that was cut short has
// written none, and only its logs are stored.
func (p *virtualPod) report(ranToEnd bool) *wire.Report {
	r := &wire.Report{PodUID: string(p.uid), Final: true, Error: p.HelperError}
	if p.StartedAt.IsZero() || p.failedInit() != "" {
		return r
	}
	missing := func(kind, name, path string) {
		if !p.Recorded {
			r.Error = cmp.Or(r.Error, fmt.Sprintf("output %s %s: open %s: no such file or directory", kind, name, path))
		}
	}
	for _, a := range p.Roles.Artifacts {
		written := slices.Contains(p.Artifacts, a.Name)
		switch {
		case p.Recorded && written, !p.Recorded && (a.Path == "" || written && ranToEnd):
			r.Artifacts = append(r.Artifacts, a.Name)
		case !a.Optional:
			missing("artifact", a.Name, a.Path)
		}
	}
	if !ranToEnd {
		return r
	}
	r.Parameters = p.Outputs
	for _, declared := range p.Roles.Outputs {
		_, written := r.Parameters[declared.Name]
		if from := declared.ValueFrom; !written && from != nil && from.Path != "" && from.Default == nil {
			missing("parameter", declared.Name, from.Path)
		}
	}
	switch {
	case p.Call != "":
		r.Result, r.Verdict = p.Result, p.verdict()
	case p.CapturesResult && p.Recorded:
		r.Result = p.Result
	case p.CapturesResult:
		r.Result = cmp.Or(p.Result, new(""))
	}
	return r
}

// verdict is what the helper says of a template whose work it does itself.
func (p *virtualPod) verdict() *wire.Verdict {
	switch {
	case p.HelperError != "":
		return &wire.Verdict{Phase: string(api.Error), Message: p.HelperError}
	case p.exitOf(p.Lead).Code != 0:
		return &wire.Verdict{Phase: string(api.Failed), Message: p.Message}
	}
	return &wire.Verdict{Phase: string(api.Succeeded), Message: p.Message}
}
