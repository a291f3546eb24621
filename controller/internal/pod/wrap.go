package pod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const envProgressFile = "ARGO_PROGRESS_FILE"

// wrap adds the helpers that the step needs.
func (b *builder) wrap() error {
	if b.Template.CallsOut() {
		return b.wrapCall()
	}
	progress := b.reportsProgress()
	collection, errCollection := b.collection(progress)
	inputs, errInputs := b.inputs()
	outputs, staged, errOutputs := b.outputs()
	err := cmp.Or(errCollection, errInputs, errOutputs)
	if err != nil {
		return err
	}
	if outputs != nil {
		collection = cmp.Or(collection, &wire.Collection{})
		if collection.Stage = staged; slices.ContainsFunc(staged, func(s wire.Staging) bool { return onVolume(b.lead(), s.Path) || spansMounts(b.lead(), s.Path) }) {
			collection.After = b.otherMembers(b.layout.lead())
		}
	}
	s, set := &b.pod.Spec, b.Template.ContainerSet
	// A plain pod shares its processes, which would show the step an artifact plugin's credentials.
	if collection == nil && len(s.Containers) == 1 && len(b.artifactPlugins) == 0 && !pauses(s.Containers[0]) && (set == nil || set.RetryStrategy == nil) && !b.gainsFromWrapper() {
		b.leavePlain()
	} else {
		err = b.wrapCommands(collection, inputs, outputs, progress)
	}
	if err != nil || inputs == nil {
		return err
	}
	return b.addLoader(inputs)
}

// wrapCommands puts oarlock-exec before each container's command. Any of the pointers may be nil.
func (b *builder) wrapCommands(collection *wire.Collection, inputs, outputs *transfer, progress bool) error {
	s := &b.pod.Spec
	if onWindows(s) {
		return errors.New("outputs, archived logs, sidecars and container sets need oarlock-exec, which does not run on Windows")
	}
	program, mounts, err := b.bringHelper(inputs, outputs)
	if err != nil {
		return err
	}
	relayed := outputs != nil || collection != nil && b.executorAccount() != ""
	for i := range s.Containers {
		c := &s.Containers[i]
		task, err := b.task(c)
		if err != nil {
			return err
		}
		task.Script = b.wrappedScript(c)
		task.Log = b.ArchiveLogs && outputs != nil && task.Serves == nil
		if collection != nil && c.Name == b.layout.lead() {
			if task.Collect = collection; !relayed {
				b.deliverFrom(c, &task, progress)
			}
		}
		b.resolveCommand(c)
		c.Command = append([]string{program, wire.CommandRun}, c.Command...)
		addMounts(c, mounts)
		c.Env = append(c.Env,
			corev1.EnvVar{Name: envProgressFile, Value: path.Join(wire.SharedDir, wire.ProgressFile)},
			corev1.EnvVar{Name: wire.EnvTask, Value: task.Encode()},
		)
	}
	switch {
	case outputs != nil:
		return b.addSaver(outputs, progress)
	case relayed:
		return b.addRelay(progress)
	}
	return nil
}

func (b *builder) leavePlain() {
	s := &b.pod.Spec
	main := &s.Containers[0]
	if image, ok := b.Config.Images[main.Image]; ok && len(main.Command) == 0 {
		setCommand(main, image)
	}
	b.givePlainScript(main)
	if onWindows(s) {
		return
	}
	// A program in the image may write its progress though the template does not say so.
	main.Env = append(main.Env, corev1.EnvVar{Name: envProgressFile, Value: "/dev/null"})
	// As process 1 the command would ignore SIGTERM unless it has a handler. But a sidecar's processes and secrets are not the step's to see.
	if s.ShareProcessNamespace == nil && !s.HostPID && !slices.ContainsFunc(s.InitContainers, isNativeSidecar) && !asksForSidecar(b.pod) {
		s.ShareProcessNamespace = new(true)
	}
}

// task ties a container to the others. One that only a patch added counts as a sidecar.
func (b *builder) task(c *corev1.Container) (wire.Task, error) {
	t := wire.Task{Container: c.Name, MessagePath: c.TerminationMessagePath}
	if len(b.pod.Spec.Containers) > 1 {
		t.Grace = gracePeriod(b.pod)
	}
	i := slices.Index(b.layout.mains(), c.Name)
	if i < 0 {
		t.Serves = b.layout.mains()
		b.layout.Followers = append(b.layout.Followers, c.Name)
		return t, nil
	}
	set := b.Template.ContainerSet
	if set == nil {
		return t, nil
	}
	t.After, t.Peers = set.Containers[i].Dependencies, b.otherMembers(c.Name)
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
	// Despite its name, Argo counts the first run among the retries.
	if t.Attempts, err = strconv.Atoi(retry.Retries.String()); err != nil {
		return t, fmt.Errorf("containerSet.retryStrategy.retries is %q, and must be a whole number", retry.Retries.String())
	}
	if t.RetryDelay, err = time.ParseDuration(cmp.Or(retry.Duration, "0s")); err != nil || t.RetryDelay < 0 {
		return t, fmt.Errorf("containerSet.retryStrategy.duration is %q, and must be a duration, such as 30s", retry.Duration)
	}
	return t, nil
}

func (b *builder) otherMembers(name string) []string {
	return slices.DeleteFunc(slices.Clone(b.layout.Members), func(m string) bool { return m == name })
}

func gracePeriod(p *corev1.Pod) time.Duration {
	if seconds := p.Spec.TerminationGracePeriodSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}

func pauses(c corev1.Container) bool {
	return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
		return (e.Name == wire.EnvPauseBefore || e.Name == wire.EnvPauseAfter) && (e.Value == "true" || e.ValueFrom != nil)
	})
}

// reportsProgress reports whether the step shows any sign of using the progress file.
func (b *builder) reportsProgress() bool {
	_, annotated := b.pod.Annotations[api.AnnotationProgress]
	return annotated || b.mentions(envProgressFile, wire.SharedDir+"/"+wire.ProgressFile)
}

// resolveCommand gives a container its image's command, which the wrapper is about to displace.
func (b *builder) resolveCommand(c *corev1.Container) {
	if len(c.Command) > 0 {
		return
	}
	if image, ok := b.Config.Images[c.Image]; ok {
		setCommand(c, image)
		return
	}
	var secrets []string
	for _, s := range b.pod.Spec.ImagePullSecrets {
		secrets = append(secrets, s.Name)
	}
	key := ImageKey{
		Image: c.Image, Namespace: b.pod.Namespace,
		ServiceAccount: cmp.Or(b.pod.Spec.ServiceAccountName, "default"), PullSecrets: strings.Join(secrets, ","),
	}
	if b.Images != nil {
		if image, ok := b.Images(key); ok {
			setCommand(c, config.Image{Entrypoint: verbatim(image.Entrypoint), Cmd: verbatim(image.Cmd)})
			return
		}
	}
	if !slices.Contains(b.missing, key) {
		b.missing = append(b.missing, key)
	}
}

func setCommand(c *corev1.Container, image config.Image) {
	if c.Command = slices.Clone(image.Entrypoint); len(c.Args) == 0 {
		c.Args = slices.Clone(image.Cmd)
	}
	if len(c.Command) == 0 {
		c.Command, c.Args = c.Args, nil
	}
}

// verbatim protects words from Kubernetes' expansion of $(NAME) and $$.
func verbatim(words []string) []string {
	var escaped []string
	for _, w := range words {
		escaped = append(escaped, strings.ReplaceAll(w, "$", "$$"))
	}
	return escaped
}
