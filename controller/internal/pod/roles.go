package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// Roles says what a pod's containers are for, and what they are to report. It is for whoever plays a pod's part without
// running it.
type Roles struct {
	// Mains do the step's work. Lead is the one whose files and exit give its outputs.
	Mains  []string
	Lead   string
	Daemon bool
	// Call is the node's type if a helper does the step's work, as for an HTTP template.
	Call api.NodeType
	// CapturesResult says that something reads the step's standard output.
	CapturesResult bool
	// Outputs and Artifacts are as the template declares them. An artifact with no path is a log.
	Outputs   []api.Parameter
	Artifacts []storage.Artifact
}

// RolesOf returns the roles in a pod that Build made.
func RolesOf(p *corev1.Pod) Roles {
	l, _ := layoutOf(p) // Build has just stored it.
	r := Roles{Mains: l.mains(), Lead: l.leadName(), Daemon: l.Daemon, Call: l.Call, Outputs: l.Outputs, Artifacts: l.Artifacts}
	if main := find(p.Spec.Containers, mainName); main != nil {
		r.CapturesResult = slices.ContainsFunc(main.Env, func(e corev1.EnvVar) bool { return e.Name == envCaptureResult && e.Value == "true" })
	}
	return r
}
