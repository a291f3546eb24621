package pod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const envProgressFile = "ARGO_PROGRESS_FILE"

// helperWork is what a step needs the helpers to do besides running its command. Any of the pointers may be nil.
type helperWork struct {
	// collect is what oarlock-exec must read once the command has ended.
	collect *wire.Collection
	// inputs and outputs are the artifacts that oarlock-io must fetch and store.
	inputs, outputs *transfer
	// progress says that the step's progress file is to be reported while it runs.
	progress bool
}

// addHelpers adds the helpers that the step needs. A step that needs none is left plain: its container runs as it is.
func (b *builder) addHelpers() error {
	b.script.mountUnlessItFits(&b.pod.Spec)
	if b.Template.CallsOut() {
		return b.addCallHelpers()
	}
	work, err := b.planWork()
	if err != nil {
		return err
	}
	if work.collect == nil && !b.needsWrapper() && !b.gainsFromWrapper() {
		b.leavePlain()
	} else if err := b.wrapCommands(work); err != nil {
		return err
	}
	return b.helpers.addLoader(work.inputs)
}

// planWork works out what the helpers must do. On the way it adds the mounts and the plugins that the artifacts need.
func (b *builder) planWork() (work helperWork, err error) {
	_, hasProgress := b.pod.Annotations[api.AnnotationProgress]
	work.progress = hasProgress || b.mentions(envProgressFile, wire.SharedDir+"/"+wire.ProgressFile)
	collect, err := b.collection()
	if err != nil {
		return work, err
	}
	if work.inputs, err = b.addInputs(); err != nil {
		return work, err
	}
	if work.outputs, err = b.transfers.outputs(collect); err != nil {
		return work, err
	}
	if collect.Result || len(collect.Parameters) > 0 || work.progress || work.outputs != nil {
		work.collect = collect
	}
	if work.outputs != nil {
		err = b.helpers.addArtifactPlugins(work.outputs.Job)
	}
	return work, err
}

// addInputs mounts the input artifacts and adds their plugins. It returns the work of fetching them, or nil.
func (b *builder) addInputs() (*transfer, error) {
	inputs, err := b.transfers.inputs()
	if inputs == nil {
		return nil, err
	}
	return inputs, b.helpers.addArtifactPlugins(inputs.Job)
}

// needsWrapper reports whether a step must run under oarlock-exec even though it has nothing to collect.
func (b *builder) needsWrapper() bool {
	containers, set := b.pod.Spec.Containers, b.Template.ContainerSet
	// The containers of a plain pod share their processes, which would show the step an artifact plugin's credentials.
	hasPlugin := len(b.helpers.artifactPlugins) > 0
	return len(containers) > 1 || hasPlugin || pauses(containers[0]) || set != nil && set.RetryStrategy != nil
}

// gainsFromWrapper reports whether a step that could run plain should run under oarlock-exec all the same. It should if
//   - it uses Argo's files;
//   - its interpreter cannot write the script's file, since a ConfigMap for each step would soon fill a quota;
//   - it will get a sidecar, and so be process 1, which ignores SIGTERM;
//   - it writes to a PVC, where a later step that runs as another user relies on Argo's umask of 0.
//
// None of these is worth a risk of failing, so the step stays plain unless it is safeToWrap.
func (b *builder) gainsFromWrapper() bool {
	s := &b.pod.Spec
	main := &s.Containers[0]
	if !b.safeToWrap() {
		return false
	}
	if b.usesArgoFolder || b.script.source != "" && scriptWriter(main.Command) == nil || asksForSidecar(b.pod.Pod) {
		return true
	}
	return slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool {
		return !m.ReadOnly && slices.ContainsFunc(s.Volumes, func(v corev1.Volume) bool {
			return v.Name == m.Name && v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly
		})
	})
}

// safeToWrap reports whether oarlock-exec can run in the step's container, without asking a registry for its command.
func (b *builder) safeToWrap() bool {
	lead := b.pod.lead()
	_, listed := b.Config.Images[lead.Image]
	return (len(lead.Command) > 0 || listed) && !onWindows(&b.pod.Spec) && b.Config.HelperImage != ""
}

// leavePlain finishes the pod of a step that runs without oarlock-exec.
func (b *builder) leavePlain() {
	s := &b.pod.Spec
	main := &s.Containers[0]
	if image, ok := b.Config.Images[main.Image]; ok && len(main.Command) == 0 {
		setCommand(main, image)
	}
	b.script.giveToPlain(s, main)
	if onWindows(s) {
		return
	}
	// A program in the image may write its progress though the template does not say so.
	addEnv(main, envProgressFile, "/dev/null")
	// As process 1, the command would ignore SIGTERM unless it has a handler. A shared process namespace avoids that.
	// It is not used beside a sidecar, whose processes and secrets the step must not see.
	hasSidecar := slices.ContainsFunc(s.InitContainers, isNativeSidecar) || asksForSidecar(b.pod.Pod)
	if s.ShareProcessNamespace == nil && !s.HostPID && !hasSidecar {
		s.ShareProcessNamespace = new(true)
	}
}

// wrapCommands puts oarlock-exec before each container's command, and decides which container delivers the report.
func (b *builder) wrapCommands(work helperWork) error {
	s := &b.pod.Spec
	if onWindows(s) {
		return errors.New("outputs, archived logs, sidecars and container sets need oarlock-exec, which does not run on Windows")
	}
	program, mounts, err := b.installExec(work)
	if err != nil {
		return err
	}
	// A wait container delivers the report if it has artifacts to add, or to keep the executor's token from the user's code.
	hasWait := work.outputs != nil || work.collect != nil && b.tokens.executorAccount != ""
	for i := range s.Containers {
		c := &s.Containers[i]
		task, err := b.pod.taskOf(c, b.Template.ContainerSet)
		if err != nil {
			return err
		}
		task.Script = b.script.forWrapper(c)
		task.Log = b.ArchiveLogs && work.outputs != nil && task.Serves == nil
		if work.collect != nil && c.Name == b.pod.leadName() {
			task.Collect = work.collect
			if !hasWait {
				task.Deliver = b.deliverFrom(c)
				task.Deliver.Progress = work.progress
			}
		}
		b.commands.resolve(b.pod.Pod, c)
		c.Command = append([]string{program, wire.CommandRun}, c.Command...)
		addMounts(c, mounts...)
		addEnv(c, envProgressFile, path.Join(wire.SharedDir, wire.ProgressFile))
		addEnv(c, wire.EnvTask, task.Encode())
	}
	if hasWait {
		return b.addWait(work)
	}
	return nil
}

// installExec gets oarlock-exec into the pod in the cheapest way. It returns the program's path in a container that
// has the returned mounts.
func (b *builder) installExec(work helperWork) (program string, mounts []corev1.VolumeMount, err error) {
	if b.Config.HelperImage == "" {
		return "", nil, errors.New("this step needs oarlock-exec, and the controller has no --helper-image")
	}
	s := &b.pod.Spec
	addEmptyDir(s, sharedVolume)
	switch {
	case b.Config.ImageVolumes:
		image := &corev1.ImageVolumeSource{Reference: b.Config.HelperImage, PullPolicy: b.helpers.defaults(nil).ImagePullPolicy}
		addVolume(s, imageVolume, corev1.VolumeSource{Image: image})
		return imageMount + execPath, []corev1.VolumeMount{sharedMount, {Name: imageVolume, MountPath: imageMount, ReadOnly: true}}, nil
	case work.inputs != nil: // The init container that fetches the inputs copies it.
		work.inputs.Prepare.Install = true
	case work.outputs != nil && b.Node.FailedPodRestarts == 0: // The wait container does, unless that may have failed before.
		b.pod.LateInstall = true
	default:
		var install corev1.Container
		install, err = b.helpers.container(initName, b.pod.restricted(), execPath, wire.CommandInstall)
		s.InitContainers = slices.Insert(s.InitContainers, 0, install)
	}
	return path.Join(wire.SharedDir, wire.Program), []corev1.VolumeMount{sharedMount}, err
}

// taskOf returns the task of oarlock-exec in a container, as far as it ties that container to the others. set may be nil.
// A container that is not a main one is a sidecar, even if only a patch added it, and is noted in the layout.
func (d *draft) taskOf(c *corev1.Container, set *spec.ContainerSet) (wire.Task, error) {
	t := wire.Task{Container: c.Name, MessagePath: c.TerminationMessagePath}
	if len(d.Spec.Containers) > 1 {
		t.Grace = gracePeriod(d.Pod)
	}
	i := slices.Index(d.mains(), c.Name)
	if i < 0 {
		t.Serves = d.mains()
		d.Followers = append(d.Followers, c.Name)
		return t, nil
	}
	if set == nil {
		return t, nil
	}
	t.After, t.Peers = set.Containers[i].Dependencies, d.otherMembers(c.Name)
	for _, name := range t.After {
		if !slices.Contains(t.Peers, name) {
			return t, fmt.Errorf("container %q depends on %q, which is not another container of the set", c.Name, name)
		}
	}
	retry := set.RetryStrategy
	if retry == nil || retry.Retries == nil {
		return t, nil
	}
	var err error
	// Despite the field's name, Argo counts the first run among the retries.
	if t.Attempts, err = strconv.Atoi(retry.Retries.String()); err != nil {
		return t, fmt.Errorf("containerSet.retryStrategy.retries is %q, and must be a whole number", retry.Retries.String())
	}
	if t.RetryDelay, err = time.ParseDuration(cmp.Or(retry.Duration, "0s")); err != nil || t.RetryDelay < 0 {
		return t, fmt.Errorf("containerSet.retryStrategy.duration is %q, and must be a duration, such as 30s", retry.Duration)
	}
	return t, nil
}

func gracePeriod(p *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
}

// pauses reports whether a container asks oarlock-exec to pause for a debugger.
func pauses(c corev1.Container) bool {
	return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
		return (e.Name == wire.EnvPauseBefore || e.Name == wire.EnvPauseAfter) && (e.Value == "true" || e.ValueFrom != nil)
	})
}
