//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/deploy/local/internal/launch"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

// A pullError is a failure to get a container's image.
type pullError struct{ error }

// useImage runs the container in its own image, with what that says where the pod says nothing.
func (c *container) useImage(ctx context.Context, spec *sandbox.ContainerSpec, env *environment) error {
	image, err := c.run.node.images.Get(ctx, c.spec.Image)
	if err != nil {
		return pullError{fmt.Errorf("failed to pull image %q: %w", c.spec.Image, err)}
	}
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
