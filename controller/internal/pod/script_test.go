package pod

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

func TestHowAScriptReachesItsFile(t *testing.T) {
	const source = "source: 'private $$ $(HOME)'"
	const mirror = "\ninitContainers: [{name: i, mirrorVolumeMounts: true}]"
	const windowsAffinity = "\naffinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}}}"
	for template, want := range map[string]string{
		"script: {command: [sh], " + source + "}":                                                           "interpreter",
		"script: {command: [/opt/bin/python3.12, -u], " + source + "}":                                      "interpreter",
		"script: {command: [node], " + source + "}":                                                         "helper",
		"script: {command: [sh], " + source + "}\noutputs: {parameters: [{name: p, valueFrom: {path: p}}]}": "helper",
		"script: {" + source + "}":                                                                          "ConfigMap",
		"script: {command: [powershell], " + source + "}\npodSpecPatch: 'runtimeClassName: windows'":        "ConfigMap",
		"script: {command: [python], " + source + "}" + windowsAffinity:                                     "ConfigMap",
		"script: {command: [sh], " + source + "}" + mirror:                                                  "ConfigMap",
		"script: {command: [sh], " + source + "}\nnodeSelector: {kubernetes.io/os: windows}":                "ConfigMap",
	} {
		built := build(t, request(t, template, ""))
		main, got := find(built.Pod.Spec.Containers, mainName), ""
		switch {
		case built.ConfigMap != nil:
			got = "ConfigMap"
			same(t, built.ConfigMap.Data[volume(&built.Pod.Spec, scriptVolume).ConfigMap.Items[0].Key], "private $$ $(HOME)")
			for c := range allContainers(&built.Pod.Spec) {
				same(t, slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == scriptVolume }), true)
			}
		case env(main, wire.EnvTask) != "":
			got = "helper"
			same(t, taskOf(t, built.Pod, mainName).Script, &wire.Script{Path: scriptPath, Source: "private $$ $(HOME)"})
		default:
			got = "interpreter"
			same(t, env(main, envScript), "private $$$$ $$(HOME)")
			same(t, built.Pod.Spec.InitContainers, nil)
		}
		if got != want || main.Args[len(main.Args)-1] != scriptPath || strings.Contains(built.Pod.ObjectMeta.String(), "private") {
			t.Errorf("%s\nis written by the %s, want the %s, in %v", template, got, want, built.Pod)
		}
	}
}

func TestAScriptThatNoVariableCanHoldIsMounted(t *testing.T) {
	for _, source := range []string{"a\x00b", strings.Repeat("$", 64<<10)} {
		r := request(t, "script: {command: [sh]}", "")
		r.Template.Script.Source = source
		same(t, build(t, r).ConfigMap.Data, map[string]string{digest(source): source})
	}
}

// Each real interpreter writes every byte, and leaves no trace of having done so.
func TestInterpretersWriteTheScriptExactly(t *testing.T) {
	const awkward = "# %s \\n \\c $$ $(x) `y` '\" \x01\x7f \u0081\u0088 é 漢 \r\n\n"
	shell := `echo "$1 ${OARLOCK_SCRIPT-unset} $TIMES"` + "\n" + awkward
	python := "# coding: utf-8\nimport os, sys\nprint(sys.argv[1] + ' ' + os.environ.get('OARLOCK_SCRIPT', 'unset') + ' ')\n" + awkward
	for program, c := range map[string]struct{ source, want string }{
		"sh": {shell, "a b unset \n"}, "dash": {shell, "a b unset \n"},
		"bash": {`[[ -o pipefail && ! -o posix ]] && ` + shell, "a b unset once\n"}, "/usr/bin/python3": {python, "a b unset \n"},
	} {
		t.Run(filepath.Base(program), func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
			dir := t.TempDir()
			file, startup := filepath.Join(dir, "script"), filepath.Join(dir, "startup")
			if err := os.WriteFile(startup, []byte("export TIMES=${TIMES}once"), 0o644); err != nil {
				t.Fatal(err)
			}
			words := scriptWriter([]string{program})
			words[len(words)-1] = strings.ReplaceAll(words[len(words)-1], scriptPath, file)
			cmd := exec.CommandContext(t.Context(), program, append(words[1:], program, file, "a b")...)
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "BASH_ENV=" + startup, "SHELLOPTS=pipefail", envScript + "=" + c.source}
			out, err := cmd.CombinedOutput()
			written, _ := os.ReadFile(file)
			info, errStat := os.Stat(file)
			if err != nil || errStat != nil {
				t.Fatalf("%v, %v: %s", err, errStat, out)
			}
			same(t, []string{string(out), string(written), info.Mode().String()}, []string{c.want, c.source, "-rwxr-xr-x"})
		})
	}
}

// `sh -c FILE` needs the file to be executable, and a step may set a PATH that has no chmod.
func TestAShellMakesTheScriptExecutableWhateverThePath(t *testing.T) {
	file := filepath.Join(t.TempDir(), "script")
	words := scriptWriter([]string{"/bin/sh"})
	cmd := exec.CommandContext(t.Context(), words[0], words[1], strings.ReplaceAll(words[2], scriptPath, file), "/bin/sh", "-c", file)
	cmd.Env = []string{"PATH=/nowhere", envScript + "=echo ran"}
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "ran\n" {
		t.Errorf("%v: %s", err, out)
	}
}
