package pod

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/config"
)

// commandResolver gives a container the command of its image. A container that oarlock-exec wraps needs that, because
// the wrapper takes the place of the image's entrypoint.
type commandResolver struct {
	// configured is the controller's images setting.
	configured map[string]config.Image
	// lookUp is Request.Images.
	lookUp func(ImageKey) (config.Image, bool)
	// missing holds the images whose commands are not known yet.
	missing []ImageKey
}

// resolve sets the command of one of a pod's containers, unless it has one. If that is not known, it notes the image.
func (r *commandResolver) resolve(p *corev1.Pod, c *corev1.Container) {
	if len(c.Command) > 0 {
		return
	}
	if image, ok := r.configured[c.Image]; ok {
		setCommand(c, image)
		return
	}
	var secrets []string
	for _, s := range p.Spec.ImagePullSecrets {
		secrets = append(secrets, s.Name)
	}
	key := ImageKey{
		Image: c.Image, Namespace: p.Namespace,
		ServiceAccount: cmp.Or(p.Spec.ServiceAccountName, "default"), PullSecrets: strings.Join(secrets, ","),
	}
	if r.lookUp != nil {
		if image, ok := r.lookUp(key); ok {
			setCommand(c, config.Image{Entrypoint: allVerbatim(image.Entrypoint), Cmd: allVerbatim(image.Cmd)})
			return
		}
	}
	if !slices.Contains(r.missing, key) {
		r.missing = append(r.missing, key)
	}
}

// setCommand writes out in a container what the runtime would take from its image.
func setCommand(c *corev1.Container, image config.Image) {
	c.Command = slices.Clone(image.Entrypoint)
	if len(c.Args) == 0 {
		c.Args = slices.Clone(image.Cmd)
	}
	if len(c.Command) == 0 {
		c.Command, c.Args = c.Args, nil
	}
}

// verbatim protects a word from Kubernetes' expansion of $(NAME) and $$.
func verbatim(word string) string { return strings.ReplaceAll(word, "$", "$$") }

func allVerbatim(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, verbatim(word))
	}
	return escaped
}
