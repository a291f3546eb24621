package pod

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	plain      = "container: {name: mine, image: app, command: [work]}\n"
	withOutput = plain + "outputs: {parameters: [{name: p, globalName: g, valueFrom: {path: /tmp/p}}]}\n"
	withHelper = plain + "sidecars: [{name: db, image: db, command: [serve]}]\n"
	set        = "containerSet: {containers: [{name: a, image: app, command: [a]}, {name: main, image: app, command: [b], dependencies: [a]}]}\n"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	v := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), v); err != nil {
		t.Fatal(err)
	}
	return v
}

func request(t testing.TB, template, workflow string) Request {
	t.Helper()
	return Request{
		Workflow: &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w", Namespace: "ns", UID: "wf-uid"}},
		Node:     &api.Node{ID: "w-1", Name: "w.a", TemplateName: "t"},
		Template: decode[spec.Template](t, template), Spec: decode[spec.Workflow](t, workflow), Now: epoch,
		Config: &config.Config{Settings: config.Settings{HelperImage: "helper"}, PodGCDeleteDelay: 5 * time.Second},
	}
}

// build also checks that Build leaves its request alone.
func build(t *testing.T, r Request) Built {
	t.Helper()
	snapshot := func() string {
		text, _ := json.Marshal([]any{r.Workflow, r.Spec, r.Template, r.Boundary, r.Config})
		return string(text)
	}
	before := snapshot()
	built, err := Build(r)
	if err != nil {
		t.Fatal(err)
	}
	same(t, snapshot(), before)
	return built
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func names(containers []corev1.Container) (list []string) {
	for _, c := range containers {
		list = append(list, c.Name)
	}
	return list
}

func env(c *corev1.Container, name string) string {
	if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
		return c.Env[i].Value
	}
	return ""
}

func taskOf(t *testing.T, p *corev1.Pod, name string) wire.Task {
	t.Helper()
	task, err := wire.ParseTask(env(find(p.Spec.Containers, name), wire.EnvTask))
	if err != nil {
		t.Fatal(err)
	}
	return task
}

func TestPlainStepIsTheUsersContainerAlone(t *testing.T) {
	same(t, build(t, request(t, plain, "")).Pod, decode[corev1.Pod](t, `
metadata:
  name: w-t-1
  namespace: ns
  labels: {workflows.argoproj.io/workflow: w, workflows.argoproj.io/completed: "false"}
  annotations: {workflows.argoproj.io/node-name: w.a, workflows.argoproj.io/node-id: w-1}
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: w, uid: wf-uid, controller: true, blockOwnerDeletion: true}]
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  volumes: [{name: var-run-argo, emptyDir: {}}]
  containers:
    - name: main
      image: app
      command: [work]
      env:
        - {name: ARGO_CONTAINER_NAME, value: main}
        - {name: ARGO_NODE_ID, value: w-1}
        - {name: ARGO_INCLUDE_SCRIPT_OUTPUT, value: "false"}
        - {name: ARGO_DEADLINE, value: "0001-01-01T00:00:00Z"}
        - {name: ARGO_WORKFLOW_NAME, value: w}
        - {name: ARGO_PROGRESS_FILE, value: /dev/null}`))
}

func TestWhatIsWrappedAndWhatSharesProcesses(t *testing.T) {
	for template, want := range map[string]struct{ wrapped, shared bool }{
		"script: {image: app, source: echo}":                              {shared: true},
		plain + "outputs: {parameters: [{name: p, value: fixed}]}":        {wrapped: true},
		"container: {}\noutputs: {parameters: [{name: p, value: fixed}]}": {shared: true},
		plain + "initContainers: [{name: i, image: app}]":                 {shared: true},
		plain + "daemon: true":                                            {shared: true},
		"containerSet: {containers: [{name: only, image: app}]}":          {shared: true},
		plain + "podSpecPatch: 'hostPID: true'":                           {},
		plain + "podSpecPatch: 'shareProcessNamespace: false'":            {},
		plain + "nodeSelector: {kubernetes.io/os: windows}":               {},
		plain + "initContainers: [{name: i, restartPolicy: Always}]":      {},
		"script: {command: [sh], source: 'echo > $ARGO_PROGRESS_FILE'}":   {wrapped: true},
		withOutput: {wrapped: true},
		withHelper: {wrapped: true},
		set:        {wrapped: true},
		plain + "metadata: {annotations: {workflows.argoproj.io/progress: 0/9}}":          {wrapped: true},
		"container: {command: [a], env: [{name: ARGO_DEBUG_PAUSE_AFTER, value: 'true'}]}": {wrapped: true},
	} {
		s := build(t, request(t, template, "")).Pod.Spec
		if wrapped := env(&s.Containers[0], wire.EnvTask) != ""; wrapped != want.wrapped || isTrue(s.ShareProcessNamespace) != want.shared {
			t.Errorf("%s: wrapped %v, shared %v", template, wrapped, isTrue(s.ShareProcessNamespace))
		}
	}
}

func TestNearestSettingWins(t *testing.T) {
	r := request(t, plain+`
nodeSelector: {from: template}
serviceAccountName: template
hostAliases: [{ip: 10.0.0.2}]
metadata: {labels: {from: template, workflows.argoproj.io/workflow: other}, annotations: {oarlock.dev/layout: x}}`, `
nodeSelector: {also: workflow}
tolerations: [{key: workflow}]
serviceAccountName: workflow
podPriorityClassName: workflow
podPriority: 7
hostAliases: [{ip: 10.0.0.1}]
podMetadata: {labels: {from: workflow, kept: "yes"}}`)
	r.Boundary = decode[spec.Template](t, "{tolerations: [{key: boundary}], priorityClassName: boundary}")
	r.OnExit, r.Config.InstanceID = true, "blue"
	p := build(t, r).Pod
	same(t, p.Spec.NodeSelector, map[string]string{"from": "template"})
	same(t, []string{p.Spec.Tolerations[0].Key, p.Spec.ServiceAccountName, p.Spec.PriorityClassName},
		[]string{"boundary", "template", "workflow"})
	same(t, p.Spec.Priority, new(int32(7)))
	same(t, build(t, request(t, plain+"priority: 8", "{podPriority: 7, podPriorityClassName: c}")).Pod.Spec.Priority, new(int32(8)))
	same(t, build(t, request(t, plain+"priority: 8", "{}")).Pod.Spec.Priority, (*int32)(nil))
	same(t, p.Spec.HostAliases, []corev1.HostAlias{{IP: "10.0.0.1"}, {IP: "10.0.0.2"}})
	same(t, p.Labels, map[string]string{
		"from": "template", "kept": "yes", api.LabelWorkflow: "w", api.LabelCompleted: "false", api.LabelOnExit: "true",
		api.LabelInstanceID: "blue",
	})
	same(t, p.Annotations[annotationLayout], "")
}

func TestPodGCAnnotation(t *testing.T) {
	for gc, want := range map[string]string{
		"{}":                       "",
		"{strategy: OnPodSuccess}": "OnPodSuccess/5s",
		"{strategy: OnPodSuccess, deleteDelayDuration: 0s, labelSelector: {matchLabels: {a: b}}}": "OnPodSuccess/0s",
		"{strategy: OnPodSuccess, labelSelector: {matchLabels: {a: c}}}":                          "",
	} {
		same(t, build(t, request(t, plain+"metadata: {labels: {a: b}}", "podGC: "+gc)).Pod.Annotations[api.AnnotationPodGCStrategy], want)
	}
}

func TestDeadlineIsTheEarliest(t *testing.T) {
	for _, c := range []struct {
		own  string
		left time.Duration
		want int64
	}{{"'30'", time.Hour, 30}, {"30", 9500 * time.Millisecond, 10}, {"30", -time.Second, 1}} {
		r := request(t, plain+"activeDeadlineSeconds: "+c.own, "")
		r.Deadline = epoch.Add(c.left)
		same(t, build(t, r).Pod.Spec.ActiveDeadlineSeconds, &c.want)
	}
}

func TestVolumesEnterWhenUsed(t *testing.T) {
	r := request(t, `
container: {image: app, command: [a], volumeMounts: [{name: claim, mountPath: /c}]}
volumes: [{name: own}]
initContainers: [{name: i, mirrorVolumeMounts: true, volumeMounts: [{name: shared, mountPath: /s}]}, {name: j}]`,
		"volumes: [{name: shared}, {name: unused}]")
	r.Workflow.Status.PersistentVolumeClaims = []corev1.Volume{{Name: "claim"}}
	s := build(t, r).Pod.Spec
	same(t, s.Volumes[:len(s.Volumes)-1], []corev1.Volume{{Name: "own"}, {Name: "shared"}, {Name: "claim"}})
	same(t, []int{len(s.InitContainers[0].VolumeMounts), len(s.InitContainers[1].VolumeMounts)}, []int{2, 0})
}

func TestDefaultsThenPatchesThenWrapping(t *testing.T) {
	r := request(t, withOutput+`podSpecPatch: '{"containers":[{"name":"main","image":"b","command":["x\/y"],"env":[{"name":"GONE","$patch":"delete"}]}]}'`, `
podSpecPatch: |
  containers: [{name: main, image: a, workingDir: /w}, {name: wait, resources: {limits: {cpu: 1}}}]
  initContainers: [{name: init, image: argoexec, resources: {limits: {cpu: 2}}}]`)
	r.Config.MainContainer = decode[corev1.Container](t, "{image: default, env: [{name: KEPT, value: k}, {name: GONE, value: g}]}")
	s := build(t, r).Pod.Spec
	main, install := &s.Containers[0], s.InitContainers[0]
	same(t, names(s.Containers), []string{"main"})
	same(t, []string{main.Image, main.WorkingDir, env(main, "KEPT"), env(main, "GONE")}, []string{"b", "/w", "k", ""})
	same(t, main.Command, []string{"/var/run/argo/oarlock-exec", "run", "x/y"})
	same(t, []string{install.Image, install.Resources.Limits.Cpu().String()}, []string{"helper", "2"})
}

func TestAnUnknownFieldInAPatchIsAWarning(t *testing.T) {
	const want = `the template's podSpecPatch: unknown field "containers[0].resorces"`
	r := request(t, plain+"podSpecPatch: 'containers: [{name: main, resorces: {}}]'", "podSpecPatch: 'HostName: h'")
	built := build(t, r)
	same(t, built.Warnings, []string{`the workflow's podSpecPatch: unknown field "HostName"`, want})
	same(t, built.Pod.Spec.Hostname, "h")

	r.Spec.PodSpecPatch, r.Config.StrictFields = "", true
	if _, err := Build(r); err == nil || err.Error() != want {
		t.Errorf("with strict fields: %v", err)
	}
}

func TestFaultsNameTheField(t *testing.T) {
	for template, want := range map[string]string{
		plain + "podSpecPatch: 'nodeSelector: [a]'":                             "nodeSelector",
		plain + "podSpecPatch: '{a'":                                            "podSpecPatch: yaml",
		plain + "podSpecPatch: 'containers: [{name: mian}]'":                    `names container "mian"`,
		plain + "podSpecPatch: 'containers: [{name: main, $patch: delete}]'":    `removes container "main"`,
		plain + "podSpecPatch: '$retainKeys: [[a]]'":                            "podSpecPatch: it cannot be merged",
		plain + "activeDeadlineSeconds: soon":                                   `activeDeadlineSeconds is "soon"`,
		plain + "automountServiceAccountToken: false":                           "executor.serviceAccountName",
		withOutput + "nodeSelector: {kubernetes.io/os: windows}":                "Windows",
		"container: {volumeMounts: [{name: v, mountPath: /v}]}":                 "volume 'v' not found",
		"containerSet: {containers: [{name: a, dependencies: [c]}, {name: b}]}": `depends on "c"`,
	} {
		if _, err := Build(request(t, template, "")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %s", template, err, want)
		}
	}
}

func TestCommandFromImage(t *testing.T) {
	r := request(t, "{container: {image: app}, sidecars: [{name: s, image: app, args: [own]}, {name: l, image: listed}]}",
		"imagePullSecrets: [{name: a}, {name: b}]")
	r.Config.Images = map[string]config.Image{"listed": {Cmd: []string{"listed"}}}
	same(t, build(t, r), Built{MissingImages: []ImageKey{{Image: "app", Namespace: "ns", ServiceAccount: "default", PullSecrets: "a,b"}}})

	r.Images = func(ImageKey) (config.Image, bool) {
		return config.Image{Entrypoint: []string{"entry"}, Cmd: []string{"$(X)"}}, true
	}
	var got [][]string
	for _, c := range build(t, r).Pod.Spec.Containers {
		got = append(got, slices.Concat(c.Command[2:], c.Args))
	}
	same(t, got, [][]string{{"entry", "$$(X)"}, {"entry", "own"}, {"listed"}})
}

func TestContainersAreTiedTogether(t *testing.T) {
	p := build(t, request(t, `
containerSet:
  containers: [{name: a, command: [a]}, {name: main, command: [b], dependencies: [a]}]
  retryStrategy: {retries: "3", duration: 2s}
  volumeMounts: [{name: v, mountPath: /v}]
volumes: [{name: v}]
outputs: {parameters: [{name: p, valueFrom: {path: /v/p}}]}
sidecars: [{name: db, command: [serve]}]`, "")).Pod
	main := taskOf(t, p, "main")
	same(t, [][]string{main.After, main.Peers, main.Collect.After}, [][]string{{"a"}, {"a"}, {"a"}})
	same(t, taskOf(t, p, "a"), wire.Task{Version: 1, Container: "a", Peers: []string{"main"}, Grace: 30 * time.Second, Attempts: 3,
		RetryDelay: 2 * time.Second})
	same(t, taskOf(t, p, "db"), wire.Task{Version: 1, Container: "db", Serves: []string{"a", "main"}, Grace: 30 * time.Second})
	same(t, p.Annotations[annotationDefaultContainer], "main")
}

func TestExecutorTokenStaysOutOfTheUsersContainer(t *testing.T) {
	const account = "{automountServiceAccountToken: false, executor: {serviceAccountName: reporter}}"
	same(t, hasVolume(&build(t, request(t, plain, account)).Pod.Spec, spec.TokenVolume), false)
	p := build(t, request(t, withOutput, account)).Pod
	same(t, find(p.Spec.Containers, "main").VolumeMounts, []corev1.VolumeMount{sharedMount})
	same(t, taskOf(t, p, "main").Deliver, nil)
	same(t, taskOf(t, p, "wait").Deliver.NodeID, "w-1")
	same(t, p.Spec.Volumes[1].Secret.SecretName, "reporter.service-account-token")
}

func TestImageVolumeSparesTheInitContainer(t *testing.T) {
	r := request(t, withOutput, "")
	r.Config.ImageVolumes = true
	s := build(t, r).Pod.Spec
	same(t, s.InitContainers, nil)
	same(t, []string{s.Volumes[1].Image.Reference, s.Containers[0].Command[0]},
		[]string{"helper", "/oarlock-helper/usr/local/bin/oarlock-exec"})
}

func TestLargeValuesGoIntoFiles(t *testing.T) {
	large := strings.Repeat("x", 128<<10)
	file := "/argo/values/" + digest(large)
	r := request(t, "script: {command: [sh, -ec]}", "")
	script := r.Template.Script
	script.Source, script.Args = large, []string{large, large, large[1:], "$(A)"}
	script.Env = []corev1.EnvVar{{Name: "A", Value: large}}
	built := build(t, r)
	main := &built.Pod.Spec.Containers[0]
	same(t, main.Args, []string{". " + file, "@" + file, large[1:], "$$(A)", scriptPath})
	same(t, env(main, "A"), "@"+file)
	same(t, built.ConfigMap.Data, map[string]string{digest(large): large})
	for _, name := range []string{scriptVolume, valuesVolume} {
		same(t, volume(&built.Pod.Spec, name).ConfigMap.Name, built.ConfigMap.Name)
	}

	script.Source += "y"
	if build(t, r).ConfigMap.Name == built.ConfigMap.Name {
		t.Error("other values have the same ConfigMap name")
	}
	script.Source = strings.Repeat(large, 8)
	if _, err := Build(r); err == nil || !strings.Contains(err.Error(), "the limit is 1048576") {
		t.Errorf("values over the limit give %v", err)
	}
}

func TestLargeFixedOutputStaysOutOfAnnotations(t *testing.T) {
	large := strings.Repeat("x", 100<<10)
	r := request(t, plain, "")
	r.Template.Outputs.Parameters = []api.Parameter{{Name: "p", Value: new(api.Text(large))}}
	p := build(t, r).Pod
	same(t, p.Annotations[annotationLayout], `{"reporter":"main","outputs":[{"name":"p"}]}`)
	same(t, taskOf(t, p, "main").Collect.Parameters, []wire.Parameter{{Name: "p", Default: &large}})
}

func BenchmarkBuild(b *testing.B) {
	for name, template := range map[string]string{"plain": plain, "wrapped": withOutput, "patched": plain + "podSpecPatch: 'hostname: h'"} {
		r := request(b, template, "")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Build(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
