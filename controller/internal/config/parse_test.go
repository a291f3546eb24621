package config

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
)

func TestBothFormsAgree(t *testing.T) {
	settings := Settings{HelperImage: "helper"}
	want := &Config{
		Settings: settings, InstanceID: "7", TemplateReferencing: ReferencingStrict,
		WorkflowDefaults: []byte(`{"metadata":{"labels":{"team":"1"}},"spec":{"parallelism":9007199254740993}}`),
		MainContainer:    &corev1.Container{Env: []corev1.EnvVar{{Name: "A", Value: "1"}}},
		Images:           map[string]Image{"app:1": {Cmd: []string{"serve"}}},
		NodeEvents:       NodeEvents{Enabled: true, SendAsPod: true},
		FailedPodRestart: FailedPodRestart{Enabled: true, MaxRestarts: 3},
		Metrics:          defaultMetrics,
		PodGCDeleteDelay: time.Minute,

		ArtifactRepository: &storage.Repository{ArchiveLogs: new(true)},
	}
	keys := map[string]string{
		"instanceID":               "7",
		"workflowRestrictions":     "templateReferencing: Strict\n",
		"workflowDefaults":         "metadata: {labels: {team: 1}}\r\nspec:\r\n  parallelism: 9007199254740993\r\n",
		"mainContainer":            "env: [{name: A, value: 1}]",
		"images":                   `{"app:1": {"cmd": ["serve"]}}`,
		"nodeEvents":               "sendAsPod: true",
		"workflowEvents":           "enabled: false",
		"failedPodRestart":         "enabled: true",
		"podGCDeleteDelayDuration": "1m",
		"executor":                 "# nothing yet\n",
		"links":                    "- {name: Logs, scope: pod, url: 'https://logs.example'}",
		"artifactRepository":       "archiveLogs: true",
		"parallelism":              "0",
	}
	whole := "\ufeff"
	for key, value := range keys {
		whole += key + ":\n  " + strings.ReplaceAll(value, "\n", "\n  ") + "\n"
	}
	for form, data := range map[string]map[string]string{"a key each": keys, "one key": {"config": whole}} {
		got, warnings, err := Parse(data, settings)
		if err != nil || len(warnings) > 0 {
			t.Fatalf("%s: error %v, warnings %q", form, err, warnings)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", form, diff)
		}
	}
}

func TestDefaults(t *testing.T) {
	for _, data := range []map[string]string{nil, {"config": ""}, {"workflowDefaults": "", "podGCDeleteDelayDuration": ""}} {
		got, _, err := Parse(data, Settings{})
		if err != nil || !got.NodeEvents.Enabled || !got.WorkflowEvents.Enabled ||
			got.PodGCDeleteDelay != 5*time.Second || got.WorkflowDefaults != nil {
			t.Errorf("%q gives %+v, %v", data, got, err)
		}
	}
}

func TestWhatIsNotCarriedOutIsNamedAndStopsNoReplica(t *testing.T) {
	const token = "{archive: true, postgresql: {tableName: t, userNameSecret: {name: s}, awsRDSToken: {enabled: true}}}"
	for want, data := range map[string]map[string]string{
		"podSpecLogStrategy ":                      {"podSpecLogStrategy": "failedPod: true"},
		"kubeConfig ":                              {"kubeConfig": "secretName: s"},
		"telemetryConfig ":                         {"telemetryConfig": "port: 8081"},
		"disableAgentPodCreation ":                 {"disableAgentPodCreation": "true"},
		"initlessPod ":                             {"initlessPod": "enabled: true"},
		"containerRuntimeExecutor ":                {"containerRuntimeExecutor": "emissary"},
		"containerRuntimeExecutors ":               {"config": "containerRuntimeExecutors: [{name: pns}]"},
		"kubeletPort ":                             {"kubeletPort": "10250", "kubeletInsecure": "false"},
		"executor.image ":                          {"executor": "image: argoexec"},
		"executor.args ":                           {"executor": "args: [--loglevel, debug]"},
		"persistence: azureToken and awsRDSToken ": {"persistence": token},
	} {
		if _, got, err := Parse(data, Settings{}); err != nil || len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("%q gives %q, %v; want one warning of %s", data, got, err, want)
		}
	}
}

func TestWhatArgoLetsPassIsAccepted(t *testing.T) {
	data := map[string]string{"instanceId": "a", "NamespaceParallelism": "2", "parallelism": "-1", "SSO": "{"}
	cfg, warnings, err := Parse(data, Settings{})
	if err != nil || len(warnings) > 0 || cfg.InstanceID != "a" || cfg.NamespaceParallelism != 2 || cfg.Parallelism != 0 {
		t.Errorf("got %+v, %q, %v", cfg, warnings, err)
	}
}

func TestFaultsNameTheKey(t *testing.T) {
	for want, data := range map[string]map[string]string{
		"instance: there is no such setting":        {"instance": "a"},
		"config: this key holds every setting":      {"config": "", "instanceID": "a"},
		"config: ":                                  {"config": "- a list"},
		`unknown field "resource"`:                  {"executor": "resource: {}"},
		"images: yaml: ":                            {"images": "{"},
		`initialDelay: "soon" is not a duration`:    {"initialDelay": "soon"},
		`templateReferencing is "strict", and must`: {"workflowRestrictions": "templateReferencing: strict"},
		`unknown field "serviceAccountName"`:        {"workflowDefaults": "serviceAccountName: a"},
	} {
		if _, _, err := Parse(data, Settings{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", data, err, want)
		}
	}
}
