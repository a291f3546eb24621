package pod

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

const (
	inVault     = "plugin: {name: vault, configuration: c, key: k}"
	vaultInput  = "inputs: {artifacts: [{name: in, path: /in, " + inVault + "}]}\n"
	vaultOutput = "outputs: {artifacts: [{name: out, path: /out, " + inVault + "}]}\n"
	vault       = "artifact-plugin-vault"
)

func pluginRequest(t *testing.T, template, workflow string) Request {
	t.Helper()
	r := request(t, template, workflow)
	r.Config.ArtifactDrivers = config.ArtifactDrivers{{Name: "vault", Image: "vault:1", ConnectionTimeoutSeconds: 9},
		{Name: "tape", Image: "tape:1"}}
	return r
}

func mountPaths(c *corev1.Container) (paths []string) {
	for _, m := range c.VolumeMounts {
		paths = append(paths, m.MountPath)
	}
	return paths
}

func TestAPodHasTheArtifactPluginsThatItNeeds(t *testing.T) {
	const tape = "artifact-plugin-tape"
	for name, c := range map[string]struct {
		template string
		logs     bool
		want     []string
	}{
		"none":          {template: withOutput, want: []string{initName}},
		"another store": {template: plain + "inputs: {artifacts: [{name: in, path: /in, raw: {data: x}}]}", want: []string{initName}},
		"both ways": {template: plain + vaultInput + vaultOutput + "initContainers: [{name: own, image: app}]",
			want: []string{vault, initName, "own"}},
		"a bare key":   {template: plain + "inputs: {artifacts: [{name: in, path: /in, s3: {key: k}}]}", want: []string{tape, initName}},
		"two":          {template: plain + vaultInput, logs: true, want: []string{vault, tape, initName}},
		"a set's logs": {template: set, logs: true, want: []string{tape}},
		"a data source": {template: "data: {source: {artifactPaths: {name: all, " + inVault + "}}, transformation: []}",
			want: []string{vault}},
	} {
		t.Run(name, func(t *testing.T) {
			r := pluginRequest(t, c.template, "")
			r.Store, r.ArchiveLogs = decode[storage.Repository](t, "plugin: {name: tape, keyFormat: w}").Location(), c.logs
			p := build(t, r).Pod
			same(t, names(p.Spec.InitContainers), c.want)
			for _, c := range p.Spec.InitContainers {
				same(t, isNativeSidecar(c), namesArtifactPlugin(c.Name))
			}
			if p.Spec.ShareProcessNamespace != nil && slices.ContainsFunc(p.Spec.InitContainers, isNativeSidecar) {
				t.Error("the step can see the plugin's process")
			}
		})
	}
}

func TestAnArtifactPluginsContainer(t *testing.T) {
	r := pluginRequest(t, "container: {image: app, command: [work], volumeMounts: [{name: v, mountPath: /keys}, {name: v, mountPath: /late, subPath: late}]}\n"+
		"volumes: [{name: v, emptyDir: {}}]\n"+vaultInput+vaultOutput,
		`podSpecPatch: '{initContainers: [{name: init-artifact-vault, env: [{name: A, value: a}]}], containers: [{name: artifact-plugin-vault, env: [{name: B, value: b}]}, {name: artifact-plugin-tape}]}'`)
	s := build(t, r).Pod.Spec
	same(t, names(s.Containers), []string{mainName, waitName})
	c := find(s.InitContainers, vault)
	same(t, []any{c.Image, len(c.Command), c.Args}, []any{"vault:1", 0, []string{"/tmp/artifact-plugins/vault/socket"}})
	same(t, env(c, "A")+env(c, "B")+env(c, "ARGO_WORKFLOW_NAME"), "abw")
	same(t, mountPaths(c), []string{"/mainctrfs/keys", "/tmp/artifact-plugins/vault"})
	for c := range allContainers(&s) {
		same(t, slices.Contains(mountPaths(c), "/tmp/artifact-plugins/vault"), c.Name != mainName)
	}
	j, err := job.Parse(env(find(s.Containers, waitName), job.Env))
	same(t, []any{j.ConnectionTimeouts, err}, []any{map[string]int32{"vault": 9}, nil})

	r.Config.Images = map[string]config.Image{"vault:1": {Entrypoint: []string{"serve"}, Cmd: []string{"--help"}}}
	c = find(build(t, r).Pod.Spec.InitContainers, vault)
	same(t, append(c.Command, c.Args...), []string{"serve", "/tmp/artifact-plugins/vault/socket"})
}

// A helper can use a plugin's socket only if it is root, or the same user.
func TestAnArtifactPluginsUser(t *testing.T) {
	userOf := func(c *corev1.Container) any {
		if c.SecurityContext == nil {
			return "the image's"
		}
		return int(*c.SecurityContext.RunAsUser)
	}
	for template, want := range map[string][]any{
		plain: {0, "the image's"},
		plain + "securityContext: {runAsNonRoot: true}":                                {8737, 8737},
		"container: {image: app, command: [work], securityContext: {runAsUser: 1000}}": {1000, 1000},
	} {
		s := build(t, pluginRequest(t, vaultOutput+template, "")).Pod.Spec
		same(t, []any{userOf(find(s.Containers, waitName)), userOf(find(s.InitContainers, vault))}, want)
	}
}

func TestAnUnknownArtifactPluginGivesNoPod(t *testing.T) {
	if _, err := Build(request(t, plain+vaultOutput, "")); err == nil || !strings.Contains(err.Error(), `artifact driver "vault" not found`) {
		t.Errorf("error = %v", err)
	}
}

func TestAnArtifactPluginThatCrashesEndsAPodThatCannotStart(t *testing.T) {
	crash := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Reason: "Error"}}
	backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(0)}}
	for name, c := range map[string]struct {
		state, last corev1.ContainerState
		restarts    int32
		step        event
		want        api.Phase
	}{
		"it is backing off":         {backOff, crash, 1, phase(corev1.PodPending), api.Error},
		"it is shown as terminated": {crash, corev1.ContainerState{}, 1, phase(corev1.PodPending), api.Error},
		"it has come back":          {running, crash, 1, phase(corev1.PodPending), api.Pending},
		"the kubelet is stopping":   {crash, corev1.ContainerState{}, 0, phase(corev1.PodPending), api.Pending},
		"the step has begun":        {backOff, crash, 1, runs(mainName), api.Running},
	} {
		t.Run(name, func(t *testing.T) {
			p := build(t, pluginRequest(t, plain+vaultOutput, "")).Pod
			p.Status = corev1.PodStatus{Phase: corev1.PodRunning, InitContainerStatuses: []corev1.ContainerStatus{{Name: vault,
				State: c.state, LastTerminationState: c.last, RestartCount: c.restarts}}}
			c.step(p)
			Trim(p)
			o := Assess(p, nil, at(20).Time)
			same(t, o.Phase, c.want)
			deletion, ended := ArtifactGCResult(p)
			if same(t, ended, c.want == api.Error); ended {
				same(t, o.Message, vault+": Error (exit code 2)")
				same(t, deletion.Error, o.Message)
			}
		})
	}
}
