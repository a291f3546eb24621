package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbserver"
)

type benchFigures map[string]float64

// figures returns those of each row that the program printed.
func (p *program) figures() map[string]benchFigures {
	p.t.Helper()
	var result struct {
		Rows []struct {
			Name    string
			Figures benchFigures
		}
	}
	must(p.t, json.Unmarshal([]byte(p.stdout.String()), &result))
	rows := map[string]benchFigures{}
	for _, row := range result.Rows {
		rows[row.Name] = row.Figures
	}
	return rows
}

// hold checks the exact figures, and that the others were measured.
func (f benchFigures) hold(t *testing.T, exact benchFigures, positive ...string) {
	t.Helper()
	for name, want := range exact {
		if got, ok := f[name]; !ok || got != want {
			t.Errorf("%s is not %v in %v", name, want, f)
		}
	}
	for _, name := range positive {
		if f[name] <= 0 {
			t.Errorf("%s was not measured in %v", name, f)
		}
	}
}

func TestBenchMeasuresABurstAndItsFloor(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "report.html")
	rows := oarlock(t, "", "bench", "burst", "--workflows", "6", "--steps", "3", "-o", "json", "--html", page).start().ends(0, "oarlock: running").figures()
	sound := benchFigures{"steps": 18, "stepsRunTwice": 0, "nodesGoneBackwards": 0, "workflowsStuck": 0, "podsNotCleanedUp": 0}
	rows["oarlock"].hold(t, sound, "stepsPerSecond", "waitP99Ms", "controllerCpuMsPerStep", "apiServerCpuMsPerStep", "peakMemoryMiB", "kibPerStep",
		"storedKibPerStep", "keptKibPerStep")
	rows["floor"].hold(t, sound, "stepsPerSecond", "waitP99Ms")
	rows["floor"].hold(t, benchFigures{"writesPerStep": 1})
	// No step of a chain starts without a create, a commit and an ungate.
	if writes := rows["oarlock"]["writesPerStep"]; writes < 3 {
		t.Errorf("only %v writes a step were counted", writes)
	}
	if text, err := os.ReadFile(page); err != nil || !strings.Contains(string(text), "image/svg") {
		t.Errorf("the page has no plot: %v", err)
	}
}

func TestBenchMeasuresABurstAlikeOnTheModel(t *testing.T) {
	t.Parallel()
	args := "bench burst --workflows 20 --steps 3 --replicas 2 --rows oarlock --api-server real,model -o json"
	rows := oarlock(t, "", strings.Fields(args)...).start().ends(0).figures()
	actual, model := rows["oarlock"], rows["oarlock model"]
	model.hold(t, benchFigures{"steps": 60, "stepsRunTwice": 0, "podsNotCleanedUp": 0}, "capacityStepsPerSecond")
	if _, guessed := model["apiServerCpuMsPerStep"]; guessed {
		t.Errorf("got %v", model)
	}
	for figure, tolerance := range map[string]float64{"writesPerStep": 0.05, "storedKibPerStep": 0.15} {
		if math.Abs(model[figure]/actual[figure]-1) > tolerance {
			t.Errorf("%s is %v on the model, and %v on a real server", figure, model[figure], actual[figure])
		}
	}
}

func TestBenchTimesTheTakeoverOfABacklog(t *testing.T) {
	t.Parallel()
	rows := oarlock(t, "", "bench", "backlog", "--workflows", "30", "--replicas", "2", "--shards", "2", "-o", "json").start().ends(0).figures()
	rows["oarlock"].hold(t, benchFigures{"steps": 30, "workflowsStuck": 0}, "takeoverSeconds", "peakMemoryMiB", "etcdWrites")
}

func TestBenchScenariosCheckTheirWork(t *testing.T) {
	t.Parallel()
	for args, c := range map[string]struct {
		exact    benchFigures
		positive []string
	}{
		"grants --steps 4":                               {benchFigures{"steps": 4, "mutexOverlaps": 0}, []string{"secondsPerStep", "etcdWrites"}},
		"large --workflows 2 --steps 3":                  {benchFigures{"steps": 6}, []string{"largestReplicaPeakMemoryMiB"}},
		"idle --idle-for 1s":                             {benchFigures{"steps": 0}, []string{"idleCpuPercent"}},
		"backlog --preload --workflows 600 --replicas 2": {benchFigures{"steps": 600}, []string{"takeoverSeconds", "shardsLost"}},
		"cleanup --workflows 600":                        {benchFigures{"steps": 600, "workflowsNotArchived": 0}, []string{"busiestReplicaCpuShare"}},
		"cron --workflows 5 --rows oarlock": {
			benchFigures{"steps": 5, "scheduledRunsRepeated": 0, "scheduledRunsNotRecorded": 0}, []string{"allCreatedSeconds", "allStartedSeconds"}},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			if _, err := dbserver.FindPostgreSQL(); err != nil && strings.HasPrefix(args, "cleanup") {
				oarlock(t, "", "bench", "cleanup").start().ends(exitFailed, "needs PostgreSQL")
				t.Skip(err)
			}
			row := oarlock(t, "", strings.Fields("bench --shards 2 -o json "+args)...).start().ends(0).figures()["oarlock"]
			row.hold(t, c.exact, c.positive...)
		})
	}
}

const loopOverAnOutput = workflowHead + `  entrypoint: main
  serviceAccountName: runner
  templates:
  - name: main
    steps:
    - [{name: list, templateRef: {name: shared, template: list}}]
    - [{name: each, template: each, withParam: "{{steps.list.outputs.parameters.items}}"}]
  - {name: each, container: {image: busybox, command: ["false"]}}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: shared}
spec:
  templates:
  - name: list
    container: {image: busybox, command: ["false"]}
    outputs: {parameters: [{name: items, valueFrom: {path: /items}}]}
`

// replicasIn returns the names of the replicas that wrote what a watch shows, once it has ended.
func replicasIn(workflows watch.Interface) (names []string) {
	for event := range workflows.ResultChan() {
		if wf, ok := event.Object.(*metav1.PartialObjectMetadata); ok {
			if name := wf.Annotations[api.AnnotationReplica]; name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func TestBenchInAUsersCluster(t *testing.T) {
	t.Parallel()
	cluster, err := local.Start(t.Context(), local.Options{BinDir: "../../bin", NoNode: true})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	_, err = cluster.StartReplica(t.Context(), local.ReplicaOptions{})
	must(t, err)
	must(t, cluster.WaitReady(t.Context()))
	client, err := kubernetes.NewForConfig(cluster.RESTConfig())
	must(t, err)
	seen, err := metadata.NewForConfigOrDie(cluster.RESTConfig()).
		Resource(schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: "workflows"}).Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	writers := make(chan []string, 1)
	go func() { writers <- replicasIn(seen) }()
	run := func(t *testing.T, stdin string, args ...string) *program {
		return oarlock(t, stdin, append([]string{"bench", "--kubeconfig", cluster.Kubeconfig(), "--shards", "2", "-o", "json"}, args...)...).start()
	}

	t.Run("runs", func(t *testing.T) {
		t.Run("a workflow of the user's", func(t *testing.T) {
			t.Parallel()
			row := run(t, loopOverAnOutput, "-", "--workflows", "3", "--step-output", "[1,2]").ends(0, "CPU cannot be measured").figures()["oarlock"]
			row.hold(t, benchFigures{"steps": 9}, "controllerCpuMsPerStep", "writesPerStep")
			if _, guessed := row["apiServerCpuMsPerStep"]; guessed {
				t.Errorf("got %v", row)
			}
		})
		for _, flag := range []string{"--stall-timeout", "--patience"} {
			t.Run("stuck, with "+flag, func(t *testing.T) {
				t.Parallel()
				suspended := workflowHead + "  entrypoint: main\n  templates: [{name: main, suspend: {}}]\n"
				run(t, suspended, "-", "--workflows", "2", flag, "1s").ends(exitFailed, "workflows stuck: 2")
			})
		}
		t.Run("interrupted with pods in flight", func(t *testing.T) {
			t.Parallel()
			p := run(t, "", "fanout", "--steps", "3", "--rows", "oarlock", "--step-time", "1h")
			p.await("its pods", func() bool {
				pods, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
				return err == nil && len(pods.Items) == 3
			})
			must(t, p.Process.Signal(syscall.SIGINT))
			p.ends(130)
		})
	})

	// The installed controller stamps whatever it works on.
	seen.Stop()
	if replicas := <-writers; !slices.Equal(replicas, []string{"oarlock-0"}) {
		t.Errorf("workflows were written by %v", replicas)
	}
	namespaces, err := client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if i := slices.IndexFunc(namespaces.Items, func(n corev1.Namespace) bool { return strings.Contains(n.Name, "bench") }); i >= 0 {
		t.Errorf("namespace %s is left", namespaces.Items[i].Name)
	}
}

func TestBenchRefusesBadInputAtOnce(t *testing.T) {
	t.Parallel()
	for args, says := range map[string]string{
		"brust":                          "neither a file nor a scenario",
		"burst steady":                   "no further argument",
		"burst --workflows 0":            "--workflows: 0 is not from 1",
		"burst --rate NaN":               "--rate: NaN",
		"burst --shards 12":              "not a power of two",
		"burst --replicas 2,2":           "given twice",
		"burst --rows peer-tuned":        "needs --peer",
		"burst --rows argo":              `"argo" is not among`,
		"burst --peer /no/such/program":  "--peer",
		"burst --replica-env GOGC":       "NAME=VALUE",
		"burst --html /no/such/dir/page": "--html",
		"burst -n mine":                  "a namespace of its own",
		"burst --freeze 5s":              "is for failover",
		"backlog --steps 3":              "does not apply",
		"burst --api-server fake":        "neither real nor model",
		"chain --api-server model":       "the model serves only",
		"burst --api-server model --feature-gates WatchList=true": "and not WatchList",
		"burst --preload":        "is for backlog",
		"burst --idle-for 1s":    "is for idle",
		"burst --cpu-replicas 1": "needs --cpu",
		"idle --workflows 3":     "does not apply",
		"cron --rate 3":          "do not apply",
		"failover --replicas 1":  "2 or more",
		"-":                      "no Kubernetes object",
	} {
		oarlock(t, "", append([]string{"bench"}, strings.Fields(args)...)...).start().ends(exitBadInput, says)
	}
}
