package adoption

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var every = flag.Duration("every", 8*time.Second, "the time between the workflows of each namespace")

const (
	permits  = 2
	twoSteps = "{name: main, steps: [[{name: one, template: one}], " +
		`[{name: two, template: two, arguments: {parameters: [{name: word, value: "{{steps.one.outputs.parameters.word}}"}]}}]]}`
)

// A team is a busy namespace. It submits workflows with and without a semaphore, and has a CronWorkflow for every minute.
type team struct {
	*rig.Namespace
	stopLoad func()
	// firstSlot is the first minute for which the CronWorkflow is due.
	firstSlot time.Time
}

func (tm *team) twoSteps(name, settings, first string) *unstructured.Unstructured {
	return tm.Object(name, settings, twoSteps,
		rig.Shell("one", "echo hello >/tmp/word; "+first, "outputs: {parameters: [{name: word, valueFrom: {path: /tmp/word}}]}"),
		rig.Shell("two", "[ {{inputs.parameters.word}} = hello ]", "inputs: {parameters: [{name: word}]}"))
}

func newTeam(t *testing.T) *team {
	tm := &team{Namespace: cluster.Namespace(t)}
	kubectl := func(args ...string) { cluster.Run(t, "kubectl", append([]string{"-n", tm.Name, "create"}, args...)...) }
	kubectl("configmap", "limits", "--from-literal", "all="+strconv.Itoa(permits))
	kubectl("secret", "generic", "s3", "--from-literal", "user=admin", "--from-literal", "password=password")
	kubectl("configmap", "stores", "--from-literal", `logs={archiveLogs: true, s3: {bucket: logs, endpoint: "10.96.0.1:9000", insecure: true,
		accessKeySecret: {name: s3, key: user}, secretKeySecret: {name: s3, key: password}}}`)

	// It is not created so near the minute that Argo could miss the first.
	for time.Now().Second() >= 55 {
		time.Sleep(time.Second)
	}
	cron, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(tm.Name).Create(t.Context(),
		&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": api.APIVersion, "kind": api.KindCronWorkflow, "metadata": map[string]any{"name": "cron"},
			"spec": map[string]any{
				"schedules": []any{"* * * * *"}, "successfulJobsHistoryLimit": int64(100), "workflowSpec": tm.twoSteps("any", "", "").Object["spec"],
			},
		}}, metav1.CreateOptions{})
	rig.Check(t, err)
	tm.firstSlot = cron.GetCreationTimestamp().Truncate(time.Minute).Add(time.Minute)

	plain := tm.twoSteps("plain", "", "sleep 1")
	locked := tm.twoSteps("locked", "synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: all}}]}", rig.Visit("sleep 12"))
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for n, ticks := 0, time.Tick(*every); ctx.Err() == nil; n++ {
			object, kind := plain, "plain"
			if n%2 == 1 {
				object, kind = locked, "locked"
			}
			object.SetName(fmt.Sprint(kind, "-", n))
			if _, err := tm.WorkflowAPI.Create(t.Context(), object, metav1.CreateOptions{}); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	tm.stopLoad = func() { stop(); load.Wait() }
	t.Cleanup(tm.stopLoad)
	return tm
}

// startLong starts a step with an archived log, which runs until finishLong.
func (tm *team) startLong(name string) {
	tm.Create(tm.twoSteps(name, "artifactRepositoryRef: {configMap: stores, key: logs}", "echo before; "+rig.Block+"; echo after"))
	tm.Await(name, "its first step", func(invariants.Workflow) bool { return tm.Alive(name, "one") })
}

func (tm *team) finishLong(t *testing.T, name string) {
	t.Helper()
	tm.Signal(name, "one", "go")
	outputs := tm.Expect(name, api.Succeeded).Node("one").Outputs
	if len(outputs.Artifacts) != 1 {
		t.Fatalf("the step has no log: %+v", outputs)
	}
	logs, err := filepath.Glob(filepath.Join(*bucket, name, name+"-one-*", "main.log"))
	if err != nil || len(logs) != 1 {
		t.Fatalf("the archived logs of %s are %v, %v", name, logs, err)
	}
	if text, _ := os.ReadFile(logs[0]); !strings.Contains(string(text), "before\nafter\n") {
		t.Errorf("the archived log of %s is %q", name, text)
	}
}

// byOarlock submits a workflow, and reports whether it is Oarlock that starts it.
func (tm *team) byOarlock() bool {
	name := tm.Create(tm.twoSteps(fmt.Sprint("probe-", time.Now().UnixMilli()), "", ""))
	return tm.AwaitPod(name, "a pod", func(invariants.Pod) bool { return true }).Annotations[api.AnnotationFence] != ""
}

// waitsIn returns those waits of the workflows with no lock that overlap a span.
func (tm *team) waitsIn(from, to time.Time) (lengths []time.Duration) {
	for _, name := range tm.Names() {
		if strings.HasPrefix(name, "locked-") || name == "suspended" {
			continue
		}
		for _, wait := range tm.Waits(name) {
			if wait.To.After(from) && wait.From.Before(to) {
				lengths = append(lengths, wait.Length().Round(100*time.Millisecond))
			}
		}
	}
	return lengths
}

// expectAllOnce ends the load, and checks each step, each scheduled time and the semaphore.
func (tm *team) expectAllOnce(t *testing.T, lastSlot time.Time) {
	slots := 0
	for slot := tm.firstSlot; !slot.After(lastSlot); slot = slot.Add(time.Minute) {
		slots++
		if name := fmt.Sprint("cron-", slot.Unix()); tm.Workflow(name).Workflow == nil {
			t.Errorf("%s has no workflow for %s", tm.Name, slot.Format(time.TimeOnly))
		}
	}
	names, byOarlock := tm.Names(), 0
	for _, name := range names {
		if tm.Expect(name, api.Succeeded).Annotations[api.AnnotationFinished] != "" {
			byOarlock++
		}
		tm.ExpectRuns(name, rig.Runs{"one": 1, "two": 1})
	}
	most := 0
	for _, stay := range tm.Stays() {
		most = max(most, stay.Concurrent)
	}
	if most > permits || tm.mostHolders() > permits {
		t.Errorf("the semaphore of %d in %s had %d steps running, and %d holders", permits, tm.Name, most, tm.mostHolders())
	}
	t.Logf("%s: %d workflows, of which Oarlock finished %d; %d scheduled times; at most %d holders of %d",
		tm.Name, len(names), byOarlock, slots, tm.mostHolders(), permits)
}

// mostHolders counts a workflow as a holder from the start of its first step to the end of its second.
func (tm *team) mostHolders() (most int) {
	var spans [][2]time.Time
	for _, name := range tm.Names() {
		if pods := tm.Pods(name); strings.HasPrefix(name, "locked-") && len(pods) > 0 {
			spans = append(spans, [2]time.Time{pods[0].Started, pods[len(pods)-1].Exited})
		}
	}
	for _, a := range spans {
		holders := 0
		for _, b := range spans {
			if !b[0].After(a[0]) && b[1].After(a[0]) {
				holders++
			}
		}
		most = max(most, holders)
	}
	return most
}
