//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/deploy/local/internal/launch"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
	"oarlock.dev/oarlock/internal/podnet"
)

// sandboxSpec works out what a container runs and sees.
func (c *container) sandboxSpec(ctx context.Context) (sandbox.ContainerSpec, error) {
	env, err := c.environment(ctx)
	if err != nil {
		return sandbox.ContainerSpec{}, err
	}
	mounts, err := c.mounts(env)
	if err != nil {
		return sandbox.ContainerSpec{}, err
	}
	pod, image := c.run.pod, c.run.node.image
	spec := sandbox.ContainerSpec{
		Args:   env.expandAll(slices.Concat(c.spec.Command, c.spec.Args)),
		Dir:    c.spec.WorkingDir,
		User:   user(pod.Spec.SecurityContext, c.spec.SecurityContext),
		Mounts: slices.Concat(image.mounts, mounts),
		Files:  c.run.networkFiles(c.inHostNetwork()),
		Links:  image.links,

		HostNetwork: c.inHostNetwork(),
	}
	if n := c.run.node; c.isTransfer() {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Source: n.scratch(podSocket), Target: podnet.Socket})
		env.set(podnet.Env, n.Gateway.Masked().String())
	} else if n.ImageDir != "" && c.spec.Image != n.HelperImage {
		if err := c.useImage(ctx, &spec, env); err != nil {
			return spec, err
		}
	}
	if security := c.spec.SecurityContext; security != nil {
		spec.ReadOnlyRoot = isTrue(security.ReadOnlyRootFilesystem)
	}
	if isStub(pod) && spec.Image == "" {
		// The step's own image would have given its user somewhere to write its outputs.
		spec.User, spec.ReadOnlyRoot = nil, false
	}
	// A runtime adds these, so $(NAME) does not see them.
	home := "/root"
	// A resource template must not find this machine's ~/.kube/config, which names other clusters.
	if spec.User != nil && spec.User.UID != 0 || c.isTransfer() {
		home = "/"
	}
	env.setDefault("PATH", image.path)
	env.setDefault("HOSTNAME", hostname(pod))
	env.setDefault("HOME", home)
	spec.Env = env.list()
	return spec, nil
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func user(pod *corev1.PodSecurityContext, container *corev1.SecurityContext) *launch.User {
	pod, container = cmp.Or(pod, &corev1.PodSecurityContext{}), cmp.Or(container, &corev1.SecurityContext{})
	var root int64
	u := &launch.User{
		UID: int(*cmp.Or(container.RunAsUser, pod.RunAsUser, &root)),
		GID: int(*cmp.Or(container.RunAsGroup, pod.RunAsGroup, &root)),
	}
	if pod.FSGroup != nil {
		u.Groups = append(u.Groups, int(*pod.FSGroup))
	}
	for _, group := range pod.SupplementalGroups {
		u.Groups = append(u.Groups, int(group))
	}
	if u.UID == 0 && u.GID == 0 && u.Groups == nil {
		return nil
	}
	return u
}

func (c *container) mounts(env *environment) ([]sandbox.Mount, error) {
	shm, termination := c.run.inMemory("shm"), c.terminationFile()
	if err := cmp.Or(makeSharedDir(shm), writeFile(termination, nil, 0o666)); err != nil {
		return nil, err
	}
	mounts := []sandbox.Mount{{Source: shm, Target: "/dev/shm"}}
	for _, mount := range c.spec.VolumeMounts {
		volume := c.run.volumes[mount.Name]
		source, err := subPath(volume.path, cmp.Or(mount.SubPath, env.expand(mount.SubPathExpr)))
		if err != nil {
			return nil, fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", mount.Name, c.spec.Name, err)
		}
		mounts = append(mounts, sandbox.Mount{Source: source, Target: mount.MountPath, ReadOnly: mount.ReadOnly || volume.readOnly})
	}
	if n := c.run.node; c.spec.Image != n.HelperImage {
		mounts = append(mounts, n.Mounts...)
	}
	return append(mounts, sandbox.Mount{Source: termination, Target: c.spec.TerminationMessagePath}), nil
}

// subPath returns a path that lies within a volume, links and all. If nothing is there, it makes a folder.
func subPath(volume, path string) (string, error) {
	if path == "" {
		return volume, nil
	}
	root, err := os.OpenRoot(volume)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if _, err = root.Stat(path); os.IsNotExist(err) {
		err = cmp.Or(root.MkdirAll(path, 0o755), root.Chmod(path, 0o777))
	}
	return filepath.Join(volume, path), err
}

func hostname(pod *corev1.Pod) string {
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-.")
}

// networkFiles returns a pod's files in /etc. The pods' network has no DNS, so the API server's names are in hosts.
func (r *run) networkFiles(hostNetwork bool) map[string][]byte {
	name := hostname(r.pod)
	hosts := []byte("# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
	var resolver []byte
	if hostNetwork {
		// A host may have neither.
		hosts, _ = os.ReadFile("/etc/hosts")
		resolver, _ = os.ReadFile("/etc/resolv.conf")
	} else {
		hosts = fmt.Appendf(hosts, "%s\tkubernetes.default.svc.cluster.local kubernetes.default.svc kubernetes.default kubernetes\n",
			r.node.Gateway.Addr())
	}
	hosts = fmt.Appendf(hosts, "%s\t%s\n", r.sandbox.IP, name)
	for _, alias := range r.pod.Spec.HostAliases {
		hosts = fmt.Appendf(hosts, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return map[string][]byte{"/etc/hosts": hosts, "/etc/hostname": []byte(name + "\n"), "/etc/resolv.conf": resolver}
}
