package generate

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const (
	outputPath   = "/tmp/out"
	podScript    = `echo "$WRITE" >` + outputPath + `; echo "$SAY"; [ "$ATTEMPT" -ge "$FAILS" ] || exit "$CODE"`
	daemonScript = `sleep 1000`

	// always is more failures than any retry limit here allows.
	always = 9
)

// Result is what a generated pod does. Its texts lack their final newline, as a node's outputs do.
type Result struct {
	// Daemon is set for a pod that runs until it is stopped; the other fields are then zero.
	Daemon   bool
	ExitCode int
	Stdout   string
	// Output is the file behind the output parameter "out". A failing pod writes it too.
	Output string
}

// Predict returns the result of a generated pod, given its main container's environment.
func Predict(env []corev1.EnvVar) Result {
	vars := make(map[string]string, len(env))
	for _, v := range env {
		vars[v.Name] = v.Value
	}
	if vars["DAEMON"] != "" {
		return Result{Daemon: true}
	}
	result := Result{Stdout: vars["SAY"], Output: vars["WRITE"]}
	attempt, err := strconv.Atoi(vars["ATTEMPT"])
	fails, _ := strconv.Atoi(vars["FAILS"])
	if err != nil || attempt < fails {
		result.ExitCode, _ = strconv.Atoi(vars["CODE"])
	}
	return result
}

// pod makes a container or script template that runs at most budget pods.
func (g *generator) pod(budget int) *template {
	t := g.newTemplate("pod")
	t.pods, t.saysResult = 1, true
	attempt, fails := "0", 0
	switch {
	case budget > 1 && g.chance(30):
		limit := g.rand.IntN(min(budget, 3))
		t.RetryStrategy = g.retries(limit)
		attempt, fails = "{{retries}}", g.rand.IntN(limit+2)
		t.pods = min(fails, limit) + 1
		t.mayFail = fails > limit || fails > 0 && t.RetryStrategy.mayDecline()
	case g.chance(15):
		fails, t.mayFail = always, true
	}

	// Both texts are JSON, which the aggregation of a loop's results demands.
	say := strconv.Itoa(1+g.rand.IntN(9)) + pick(g, "", "{{inputs.parameters.in}}", "{{=asInt(inputs.parameters.in) % 7}}")
	if g.chance(20) {
		t.saysList, say = true, "[{{inputs.parameters.in}},"+strconv.Itoa(g.rand.IntN(9))+"]"
	}
	run := &container{Image: "busybox", Env: []corev1.EnvVar{
		{Name: "SAY", Value: say},
		{Name: "WRITE", Value: strconv.Itoa(1+g.rand.IntN(9)) + attempt},
		{Name: "ATTEMPT", Value: attempt},
		{Name: "FAILS", Value: strconv.Itoa(fails)},
		{Name: "CODE", Value: pick(g, "1", "1", "2")},
	}}
	if g.chance(25) {
		run.Command, run.Source, t.Script = []string{"sh"}, podScript, run
	} else {
		run.Command, t.Container = []string{"sh", "-c", podScript}, run
	}
	if g.chance(40) {
		t.Outputs = parametersOf(parameter{Name: "out", ValueFrom: &valueFrom{Path: outputPath, Default: "0"}})
	}
	return t
}

func (g *generator) retries(limit int) *retryStrategy {
	return &retryStrategy{
		Limit:       strconv.Itoa(limit),
		RetryPolicy: pick(g, "", "", "OnFailure", "Always", "OnError"),
		Expression:  pick(g, "", "", "", `lastRetry.exitCode != "2"`),
	}
}

func (g *generator) daemon() *template {
	t := g.newTemplate("daemon")
	t.pods, t.Daemon = 1, true
	t.Container = &container{
		Image: "busybox", Command: []string{"sh", "-c", daemonScript},
		Env: []corev1.EnvVar{{Name: "DAEMON", Value: "yes"}},
	}
	return t
}

func (g *generator) suspend() *template {
	t := g.newTemplate("suspend")
	t.Suspend = &suspend{Duration: pick(g, "", "1")}
	return t
}
