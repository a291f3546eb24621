package generate

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestASeedGivesOneWorkflow(t *testing.T) {
	for seed := range uint64(100) {
		if a, b := Workflow(seed, Options{}), Workflow(seed, Options{}); !bytes.Equal(a, b) {
			t.Fatalf("seed %d gave\n%s\nand\n%s", seed, a, b)
		}
	}
}

func TestEveryFeatureIsGenerated(t *testing.T) {
	var plain, all bytes.Buffer
	for seed := range uint64(200) {
		plain.Write(Workflow(seed, Options{}))
		all.Write(Workflow(seed, Options{Daemons: true, Suspends: true}))
	}
	for _, feature := range []string{
		`"steps":`, `"dag":`, `"script":`, `"depends":`, `"dependencies":`, `.AnySucceeded`, `"when":`, `"continueOn":`,
		`"withItems":`, `"withSequence":`, `"withParam":"{{steps.`, `"withParam":"{{tasks.`, `"retryStrategy":`,
		`"exit":`, `"after":`, `"end":`, `"onExit":`, `"parallelism":`, `.outputs.result`, `.outputs.parameters.out`,
	} {
		if !bytes.Contains(plain.Bytes(), []byte(feature)) {
			t.Errorf("no workflow has %s", feature)
		}
	}
	for _, optional := range []string{`"daemon":`, `"suspend":`, `.ip}}`} {
		if bytes.Contains(plain.Bytes(), []byte(optional)) || !bytes.Contains(all.Bytes(), []byte(optional)) {
			t.Errorf("%s must appear when it is asked for, and only then", optional)
		}
	}
}

func TestPredictAgreesWithTheShell(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out")
	script := strings.ReplaceAll(podScript, outputPath, output)
	for seed := range uint64(15) {
		var wf workflow
		if err := json.Unmarshal(Workflow(seed, Options{}), &wf); err != nil {
			t.Fatal(err)
		}
		for _, template := range wf.Spec.Templates {
			if template.Container == nil {
				continue
			}
			shell := exec.Command("sh", "-c", script)
			var env []corev1.EnvVar
			for _, v := range template.Container.Env {
				v.Value = strings.ReplaceAll(v.Value, "{{retries}}", "1")
				env, shell.Env = append(env, v), append(shell.Env, v.Name+"="+v.Value)
			}
			stdout, _ := shell.Output()
			file, err := os.ReadFile(output)
			if err != nil {
				t.Fatal(err)
			}
			got := Result{
				ExitCode: shell.ProcessState.ExitCode(),
				Stdout:   strings.TrimSuffix(string(stdout), "\n"),
				Output:   strings.TrimSuffix(string(file), "\n"),
			}
			if want := Predict(env); got != want {
				t.Errorf("seed %d, %s: the shell gave %+v, Predict %+v", seed, template.Name, got, want)
			}
		}
	}
}
