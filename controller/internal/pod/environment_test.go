package pod

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	ownStore   = "archiveLocation: {s3: {endpoint: e, bucket: b, key: k, accessKeySecret: {name: store-keys, key: a}}}\n"
	withScript = "script: {image: app, command: [sh], source: work}\n"
	withStored = plain + ownStore + "outputs: {artifacts: [{name: a, path: /a}]}\n"
	asExecutor = "executor: {serviceAccountName: reporter}\n"
)

// buildSpec builds a template's pod, and checks its volumes as the API server would.
func buildSpec(t *testing.T, r Request) *corev1.PodSpec {
	t.Helper()
	r.Store = r.Template.ArchiveLocation
	s := &build(t, r).Pod.Spec
	seen := map[string]bool{}
	for _, v := range s.Volumes {
		var sources map[string]json.RawMessage
		if text, _ := json.Marshal(v.VolumeSource); json.Unmarshal(text, &sources) != nil || len(sources) != 1 || seen[v.Name] {
			t.Errorf("volume %s is repeated, or has not one source: %s", v.Name, text)
		}
		seen[v.Name] = true
	}
	for c := range allContainers(s) {
		paths := map[string]bool{}
		for _, m := range c.VolumeMounts {
			if !seen[m.Name] || paths[m.MountPath] {
				t.Errorf("container %s has the mount %+v", c.Name, m)
			}
			paths[m.MountPath] = true
		}
	}
	return s
}

func volume(s *corev1.PodSpec, name string) corev1.Volume {
	if i := slices.IndexFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return s.Volumes[i]
	}
	return corev1.Volume{}
}

func TestArgosVolumesCanBeMountedAndPatched(t *testing.T) {
	for _, name := range spec.ArgoVolumes {
		source := "emptyDir: {sizeLimit: 1Gi}"
		if name == spec.TokenVolume {
			source = "secret: {defaultMode: 256}"
		}
		for _, template := range []string{plain, withScript, withOutput, withStored, set} {
			for _, patch := range []string{
				"{containers: [{name: main, volumeMounts: [{name: NAME, mountPath: /m}]}]}",
				"{containers: [{name: wait, volumeMounts: [{name: NAME, mountPath: /m}]}]}",
				"{volumes: [{name: NAME, " + source + "}]}",
				"{volumes: [{name: NAME}]}",
			} {
				buildSpec(t, request(t, template+asExecutor, "podSpecPatch: '"+strings.ReplaceAll(patch, "NAME", name)+"'"))
			}
		}
		buildSpec(t, request(t, asExecutor+"container: {image: app, command: [c], volumeMounts: [{name: "+name+", mountPath: /m}]}", ""))
	}
	buildSpec(t, request(t, withOutput,
		"podSpecPatch: '{containers: [{name: main, volumeMounts: [{name: var-run-argo, mountPath: /var/run/argo}]}]}'"))
	s := buildSpec(t, request(t, withStored,
		"podSpecPatch: '{containers: [{name: main, volumeMounts: [{name: store-keys, mountPath: /m}]}]}'"))
	same(t, volume(s, "store-keys").Secret.SecretName, "store-keys")
}

func TestPatchingArgosTemporaryVolumeMovesTheHelpersFiles(t *testing.T) {
	const patch = "podSpecPatch: '{volumes: [{name: tmp-dir-argo, emptyDir: null, persistentVolumeClaim: {claimName: big}}]}'"
	s := buildSpec(t, request(t, withStored, patch))
	same(t, volume(s, tmpVolume).PersistentVolumeClaim.ClaimName, "big")
	same(t, hasVolume(s, scratchVolume), false)
	same(t, hasVolume(buildSpec(t, request(t, plain, patch)), tmpVolume), false)
}

func TestTheTemplateIsGivenToAStepThatMayReadIt(t *testing.T) {
	given := func(r Request) (source string) {
		var template spec.Template
		if text := variable(build(t, r).Pod, wire.EnvTemplate); text != "" {
			if err := json.Unmarshal([]byte(text), &template); err != nil || strings.Contains(text, "$") {
				t.Fatalf("%s: %v", text, err)
			}
			return template.Script.Source
		}
		return ""
	}
	for _, source := range []string{"echo $ARGO_TEMPLATE", "cat /var/run/argo/template"} {
		same(t, given(request(t, "script: {image: app, command: [sh], source: "+source+"}", "")), source)
	}
	r := request(t, withScript, "")
	same(t, given(r), "")
	r.Config.Argo.TemplateInEveryContainer = true
	same(t, given(r), "work")
}

func TestWhoGetsArgosFolderAndUmask(t *testing.T) {
	const claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]\n"
	for template, want := range map[string][2]bool{
		claim + "container: {image: app, command: [c], volumeMounts: [{name: v, mountPath: /v}]}":                 {true, true},
		claim + "container: {image: app, command: [c], volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}": {false, false},
		claim + "container: {image: app, volumeMounts: [{name: v, mountPath: /v}]}":                               {false, false},
		"container: {image: app, command: [touch, /var/run/argo/x]}":                                              {true, true},
		"container: {image: app, args: [/var/run/argo/x]}":                                                        {false, true},
	} {
		main := buildSpec(t, request(t, template, "")).Containers[0]
		if got := [2]bool{slices.Contains(main.Command, wire.CommandRun), onVolume(&main, wire.SharedDir)}; got != want {
			t.Errorf("%s: wrapped and mounted are %v", template, got)
		}
	}
}

func TestTheTokensSecretIsFoundAsArgoFindsIt(t *testing.T) {
	for account, want := range map[string]string{
		"{}":                          "reporter.service-account-token",
		"{secrets: [{name: listed}]}": "listed",
		"{metadata: {annotations: {workflows.argoproj.io/service-account-token.name: named}}}": "named",
	} {
		r := request(t, withOutput+asExecutor, "")
		r.ServiceAccount = func(string) *corev1.ServiceAccount { return decode[corev1.ServiceAccount](t, account) }
		same(t, volume(buildSpec(t, r), spec.TokenVolume).Secret.SecretName, want)
	}
}
