package doctor

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
)

var (
	// valueFlags have values of their own in the chart.
	valueFlags = []string{"configmap", "managed-namespace", "namespace", "namespaced"}
	// sameFlags mean the same to a replica. Each is given with its default.
	sameFlags = map[string]string{
		"loglevel": "info", "log-format": "text", "gloglevel": "0", "executor-image-pull-policy": "",
		"executor-plugins": "false", "workflow-level-executor-plugins": "false",
	}
	// tuningFlags are set to make Argo fast, and to less than a replica has anyway.
	tuningFlags = []string{"burst", "qps", "workflow-workers"}

	// ownVariables are set by the chart, or tell a pod of itself.
	ownVariables = []string{"LEADER_ELECTION_IDENTITY", "POD_NAME", "POD_NAMESPACE", "POD_IP", "HELPER_IMAGE", "KUBECONFIG"}
	// runtimeVariables are sized for Argo's pod.
	runtimeVariables = []string{"GOGC", "GOMAXPROCS", "GOMEMLIMIT"}
)

// knownFlags returns the flags of Argo's own, each of which it also reads from a variable.
func knownFlags() []string {
	known := slices.Concat(valueFlags, tuningFlags, slices.Collect(maps.Keys(sameFlags)))
	for _, flag := range argocontroller.IgnoredFlags {
		known = append(known, flag.Name)
	}
	return known
}

// flagOf returns the flag that a variable stands for, or "".
func flagOf(variable string) string {
	name, prefixed := strings.CutPrefix(variable, "ARGO_")
	if name = strings.ToLower(strings.ReplaceAll(name, "_", "-")); prefixed && slices.Contains(knownFlags(), name) {
		return name
	}
	return ""
}

func (t *translation) takeFlags() {
	for _, name := range slices.Sorted(maps.Keys(sameFlags)) {
		if value := t.Flag(name); value != "" && value != sameFlags[name] {
			t.values.Args = append(t.values.Args, "--"+name+"="+value)
		}
	}
	for _, name := range tuningFlags {
		if t.Flag(name) != "" {
			t.leaveOut("--"+name, "it is tuned for Argo, and would only slow Oarlock")
		}
	}
	for _, flag := range argocontroller.IgnoredFlags {
		if t.Flag(flag.Name) != "" {
			t.leaveOut("--"+flag.Name, flag.Reason)
		}
	}
	// Their values are not shown, as one may be a token.
	for _, name := range slices.Sorted(maps.Keys(t.Flags())) {
		if !slices.Contains(knownFlags(), name) {
			t.findings.Add(checkup.Warning, t.subject(), "--"+name+" is left out: it is not among the flags of Argo's controller that doctor knows",
				"if it is one of kubectl's, and the replicas need it, add it to the value args")
		}
	}
}

func (t *translation) takeVariables(settings checkup.Settings) {
	for _, v := range t.Container().Env {
		from := v.ValueFrom
		if from == nil {
			from = &corev1.EnvVarSource{}
		}
		switch flag := flagOf(v.Name); {
		case flag != "" && from.SecretKeyRef != nil:
			t.findings.Add(checkup.Warning, t.subject(), v.Name+" comes from a Secret, so the values lack --"+flag,
				"look it up, and correct the values if it matters")
		case flag != "", slices.Contains(ownVariables, v.Name):
		case v.Name == "WORKFLOW_GC_PERIOD" && t.SparesOffloadedNodes():
			// It came with the filter, and leaves that work to Oarlock.
		case settings.Ignored[v.Name] != "":
			t.leaveOut(v.Name, settings.Ignored[v.Name])
		case slices.Contains(runtimeVariables, v.Name) || from.ResourceFieldRef != nil:
			t.leaveOut(v.Name, "it is sized for Argo's pod")
		case from.FileKeyRef != nil:
			t.findings.Add(checkup.Warning, t.subject(), v.Name+" comes from a file, so the values lack it", "add it to the value env by hand")
		default:
			if from.SecretKeyRef != nil {
				t.secrets[from.SecretKeyRef.Name] = true
			}
			t.values.Env = append(t.values.Env, v)
		}
	}
	if settings.BadVariables != nil {
		t.findings.Add(checkup.Error, t.subject(), "no replica would start: "+settings.BadVariables.Error(), "correct that in the value env")
	}
}
