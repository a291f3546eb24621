//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/deploy/local/internal/launch"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

const reasonPullFailed = "ErrImagePull"

// A pullError is a failure to get a container's image.
type pullError struct {
	image string
	cause error
}

func (e pullError) Error() string {
	return fmt.Sprintf("failed to pull image %q: %v", e.image, e.cause)
}

// pull gets the container's image, unless it has it, and tells of that in Events.
func (c *container) pull(ctx context.Context) (err error) {
	if c.image != nil {
		return nil
	}
	images, name, begun := c.run.node.images, c.spec.Image, time.Now()
	if !c.pulling && !images.Has(name) {
		c.pulling = true
		c.event(corev1.EventTypeNormal, eventPulling, fmt.Sprintf("Pulling image %q", name))
	}
	if c.image, err = images.Get(ctx, name); err != nil {
		return pullError{name, err}
	}
	message := fmt.Sprintf("Container image %q already present on machine", name)
	if c.pulling {
		message = fmt.Sprintf("Successfully pulled image %q in %v (%[2]v including waiting)", name, time.Since(begun).Truncate(time.Millisecond))
	}
	c.event(corev1.EventTypeNormal, eventPulled, message)
	return nil
}

// useImage runs the container in its own image, with what that says where the pod says nothing.
func (c *container) useImage(ctx context.Context, spec *sandbox.ContainerSpec, env *environment) error {
	if err := c.pull(ctx); err != nil {
		return err
	}
	image := c.image
	spec.Image, spec.Links, spec.Dir = image.Dir, nil, cmp.Or(spec.Dir, image.WorkingDir)
	if len(c.spec.Command) == 0 {
		if len(spec.Args) == 0 {
			spec.Args = image.Cmd
		}
		spec.Args = slices.Concat(image.Entrypoint, spec.Args)
	}
	for _, variable := range image.Env {
		name, value, _ := strings.Cut(variable, "=")
		env.setDefault(name, value)
	}
	env.setDefault("PATH", strings.Join(standardPath, ":"))

	ofPod, own := cmp.Or(c.run.pod.Spec.SecurityContext,
		&corev1.PodSecurityContext{}), cmp.Or(c.spec.SecurityContext, &corev1.SecurityContext{})
	if cmp.Or(own.RunAsUser, ofPod.RunAsUser) != nil {
		return nil
	}
	uid, gid, err := image.IDs()
	spec.User = cmp.Or(spec.User, &launch.User{})
	spec.User.UID, spec.User.GID = uid, cmp.Or(spec.User.GID, gid)
	return err
}
