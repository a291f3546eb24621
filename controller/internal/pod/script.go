package pod

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// A script has its parameters filled in, so it must stay out of the pod's metadata, which log shippers copy. But
// metadata is the only part of a pod that the kubelet can turn into a file. So the script is put in an environment
// variable, and the first program to run in its container writes the file: oarlock-exec, or else the step's own shell
// or Python. Where that cannot work, the file comes from the pod's ConfigMap.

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
		`; f.write(getattr(os, "environb", os.environ).pop(b"` + envScript + `")); f.close()` +
		`; os.chmod(f.name, 0o755); os.execvp(sys.argv[1], sys.argv[1:])`
)

var (
	pythonName = regexp.MustCompile(`^python[0-9.]*$`)
	// windowsProgram matches a command that runs only on Windows. It finds a step that gets there by means that its pod
	// does not show, such as a RuntimeClass.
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

// script gets a script's source into its pod.
type script struct {
	// source is what the step's container has to write to the file. It is empty if there is no script, or once the
	// file comes from the ConfigMap.
	source string
	values largeValues
}

// set notes the source, and gives the script its folder. The folder is writable, since some scripts write beside
// themselves, as npm and compilers do.
func (sc *script) set(main *corev1.Container, source string) {
	sc.source = source
	addMounts(main, corev1.VolumeMount{Name: stagingVolume, MountPath: scriptDir})
}

// mountUnlessItFits takes the script from the ConfigMap if its own container cannot write the file, or if another
// container might read it too early.
func (sc *script) mountUnlessItFits(s *corev1.PodSpec) {
	if sc.source == "" {
		return
	}
	fits := !onWindows(s) && !strings.Contains(sc.source, "\x00") &&
		len(envScript+"=")+len(sc.source)+strings.Count(sc.source, "$") <= maxValue
	for c := range allContainers(s) {
		i := scriptDirMount(c)
		if c.Name == mainName {
			writable := i >= 0 && c.VolumeMounts[i].Name == stagingVolume && !c.VolumeMounts[i].ReadOnly
			fits = fits && writable && (len(c.Command) == 0 || !windowsProgram.MatchString(c.Command[0]))
		} else {
			fits = fits && (i < 0 || c.VolumeMounts[i].Name != stagingVolume)
		}
	}
	if !fits {
		sc.mount(s)
	}
}

func scriptDirMount(c *corev1.Container) int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == scriptDir })
}

// mount puts the script in the pod's ConfigMap, for the step's container and those that mirror its mounts.
func (sc *script) mount(s *corev1.PodSpec) {
	file := path.Base(scriptPath)
	items := []corev1.KeyToPath{{Key: sc.values.add(sc.source), Path: file, Mode: new(scriptMode)}}
	addVolume(s, scriptVolume, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{Items: items}})
	sc.source = ""
	for c := range allContainers(s) {
		switch i := scriptDirMount(c); {
		case c.Name != mainName && (i < 0 || c.VolumeMounts[i].Name != stagingVolume):
		case onWindows(s) && i >= 0:
			// Not every runtime there can mount a single file.
			c.VolumeMounts[i] = corev1.VolumeMount{Name: scriptVolume, MountPath: scriptDir}
		default:
			addMounts(c, corev1.VolumeMount{Name: scriptVolume, MountPath: scriptPath, SubPath: file})
		}
	}
}

// giveToPlain gets the script to a container that oarlock-exec does not wrap.
func (sc *script) giveToPlain(s *corev1.PodSpec, main *corev1.Container) {
	if sc.source == "" {
		return
	}
	writer := scriptWriter(main.Command)
	if writer == nil {
		sc.mount(s)
		return
	}
	main.Command = append(writer, main.Command...)
	addEnv(main, envScript, verbatim(sc.source))
}

// forWrapper returns the file that oarlock-exec is to write in a container, or nil.
func (sc *script) forWrapper(c *corev1.Container) *wire.Script {
	if sc.source == "" || c.Name != mainName {
		return nil
	}
	return &wire.Script{Path: scriptPath, Source: sc.source}
}
