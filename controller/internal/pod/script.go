package pod

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// A script has its parameters filled in, so it stays out of the pod's metadata, which log shippers copy. The kubelet can make a
// file of nothing else in a pod. So the script travels in a variable, and the first program to run in its container writes the file:
// oarlock-exec, or else the step's own shell or Python. Where that cannot work, the file comes from the pod's ConfigMap.

const (
	// stagingVolume is the script's folder, and scriptVolume holds the file itself if it comes from the ConfigMap.
	stagingVolume = "argo-staging"
	scriptVolume  = "oarlock-script"
	scriptDir     = "/argo/staging"
	scriptPath    = scriptDir + "/script"
	scriptMode    = int32(0o755)
	envScript     = "OARLOCK_SCRIPT"
)

// Each of these writes the file from envScript, drops that variable, and then becomes the command in its arguments.
const (
	shellWriter = `printf %s "$` + envScript + `" >` + scriptPath + ` || exit; unset ` + envScript +
		`; { chmod 755 ` + scriptPath + ` || command -p chmod 755 ` + scriptPath + `; } 2>/dev/null; exec "$0" "$@"`
	// It imports nothing from the working directory, and runs on Python 2 too.
	pythonWriter = `import sys; sys.path[:] = filter(None, sys.path); import os; f = open("` + scriptPath + `", "wb")` +
		`; f.write(getattr(os, "environb", os.environ).pop(b"` + envScript + `")); f.close(); os.chmod(f.name, 0o755); os.execvp(sys.argv[1], sys.argv[1:])`
)

var (
	pythonName = regexp.MustCompile(`^python[0-9.]*$`)
	// windowsProgram gives away a step that reaches Windows by means that its pod does not show, such as a RuntimeClass.
	windowsProgram = regexp.MustCompile(`(?i)^(powershell|cmd|.*\.exe)$`)
)

// scriptWriter returns the words to put before a command so that its interpreter writes the script's file, or nil if it cannot.
func scriptWriter(command []string) []string {
	if len(command) == 0 {
		return nil
	}
	switch program, name := command[0], path.Base(command[0]); {
	case name == "sh", name == "ash", name == "dash":
		return []string{program, "-c", shellWriter}
	case name == "bash":
		// --posix keeps it from running $BASH_ENV, which the command is about to do. An exported $SHELLOPTS must not pass that on.
		return []string{program, "--posix", "-c", "set +o posix; " + shellWriter}
	case pythonName.MatchString(name):
		// -S does the same for sitecustomize.
		return []string{program, "-S", "-c", pythonWriter}
	}
	return nil
}

// addScript gives the script its folder. That is writable, since scripts write beside themselves, as npm and compilers do.
func (b *builder) addScript(main *corev1.Container, source string) {
	b.script = source
	addMounts(main, []corev1.VolumeMount{{Name: stagingVolume, MountPath: scriptDir}})
}

// checkScriptFits mounts a script that its own container could not write in time, or at all.
func (b *builder) checkScriptFits() error {
	if b.script == "" {
		return nil
	}
	fits := !onWindows(&b.pod.Spec) && !strings.Contains(b.script, "\x00") &&
		len(envScript+"=")+len(b.script)+strings.Count(b.script, "$") <= maxValue
	for c := range allContainers(&b.pod.Spec) {
		i := scriptDirMount(c)
		if c.Name == mainName {
			writable := i >= 0 && c.VolumeMounts[i].Name == stagingVolume && !c.VolumeMounts[i].ReadOnly
			fits = fits && writable && (len(c.Command) == 0 || !windowsProgram.MatchString(c.Command[0]))
		} else {
			fits = fits && (i < 0 || c.VolumeMounts[i].Name != stagingVolume)
		}
	}
	if !fits {
		b.mountScript()
	}
	return nil
}

func scriptDirMount(c *corev1.Container) int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == scriptDir })
}

// mountScript puts the script in the pod's ConfigMap, for the step's container and those that mirror its mounts.
func (b *builder) mountScript() {
	s, file := &b.pod.Spec, path.Base(scriptPath)
	s.Volumes = append(s.Volumes, corev1.Volume{Name: scriptVolume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		Items: []corev1.KeyToPath{{Key: b.keepValue(b.script), Path: file, Mode: new(scriptMode)}},
	}}})
	b.script = ""
	for c := range allContainers(s) {
		switch i := scriptDirMount(c); {
		case c.Name != mainName && (i < 0 || c.VolumeMounts[i].Name != stagingVolume):
		case onWindows(s) && i >= 0:
			// Not every runtime there can mount a single file.
			c.VolumeMounts[i] = corev1.VolumeMount{Name: scriptVolume, MountPath: scriptDir}
		default:
			addMounts(c, []corev1.VolumeMount{{Name: scriptVolume, MountPath: scriptPath, SubPath: file}})
		}
	}
}

// givePlainScript gets the script to a container that oarlock-exec does not wrap.
func (b *builder) givePlainScript(main *corev1.Container) {
	if b.script == "" {
		return
	}
	writer := scriptWriter(main.Command)
	if writer == nil {
		b.mountScript()
		return
	}
	main.Command = append(writer, main.Command...)
	main.Env = append(main.Env, corev1.EnvVar{Name: envScript, Value: verbatim([]string{b.script})[0]})
}

// wrappedScript returns the file that oarlock-exec is to write in a container, or nil.
func (b *builder) wrappedScript(c *corev1.Container) *wire.Script {
	if b.script == "" || c.Name != mainName {
		return nil
	}
	return &wire.Script{Path: scriptPath, Source: b.script}
}
