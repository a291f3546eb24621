package pod

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	// maxValue is the longest argument, or NAME=value, that Linux passes to a program.
	maxValue = 128<<10 - 1
	// maxValues is what a ConfigMap holds.
	maxValues = 1 << 20
	// maxNodeName bounds the annotation of a node's name, which holds a loop's whole item.
	maxNodeName = 32 << 10

	valuesVolume = "oarlock-values"
	valuesDir    = "/argo/values"
	// maxNamePrefix leaves room for a dash and a digest in a 253-byte name.
	maxNamePrefix = 230
)

var (
	shells = []string{"sh", "bash", "ash", "dash", "ksh", "zsh"}
	// commandFlag is a shell's -c, alone or among other letters.
	commandFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
)

// largeValues is the data of a pod's ConfigMap: the values that are too long to start a program with, by their digests.
type largeValues map[string]string

// add returns the key under which the value will be in the ConfigMap.
func (values largeValues) add(value string) string {
	key := digest(value)
	values[key] = value
	return key
}

// moveFrom replaces each such value in a pod by the name of a file. It returns the ConfigMap of those files, or nil.
func (values largeValues) moveFrom(p *corev1.Pod, owner *api.Workflow) (*corev1.ConfigMap, error) {
	s := &p.Spec
	mounted := false
	for c := range allContainers(s) {
		if values.moveFromContainer(c) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: valuesVolume, MountPath: valuesDir})
			mounted = true
		}
	}
	if len(values) == 0 {
		return nil, nil
	}
	size := 0
	for _, value := range values {
		size += len(value)
	}
	if size > maxValues {
		return nil, fmt.Errorf("the step's large arguments, variables and script come to %d bytes, and the limit is %d", size, maxValues)
	}
	// A retried step may have other values under the same pod name, so the name covers the content.
	prefix := strings.TrimRight(p.Name[:min(len(p.Name), maxNamePrefix)], ".-")
	name := prefix + "-" + digest(p.Name+string(owner.UID)+strings.Join(slices.Sorted(maps.Keys(values)), ""))
	if mounted {
		addVolume(s, valuesVolume, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}})
	}
	for _, v := range s.Volumes {
		if (v.Name == valuesVolume || v.Name == scriptVolume) && v.ConfigMap != nil && v.ConfigMap.Name == "" {
			v.ConfigMap.Name = name
		}
	}
	return &corev1.ConfigMap{ObjectMeta: ownedBy(owner, name), Immutable: new(true), Data: values}, nil
}

func (values largeValues) moveFromContainer(c *corev1.Container) (moved bool) {
	file := func(value string) string {
		moved = true
		return path.Join(valuesDir, values.add(value))
	}
	for i, e := range c.Env {
		if len(e.Name)+len("=")+len(e.Value) > maxValue {
			c.Env[i].Value = wire.FilePrefix + file(e.Value)
		}
	}
	argsSize := 0
	for _, arg := range c.Args {
		argsSize += len(arg)
	}
	words := slices.Concat(c.Command, c.Args)
	for i, word := range words {
		switch {
		case len(word) <= maxValue:
			// Argo passes a long list of arguments in a file, so Kubernetes expands $(NAME) in none of them.
			if i >= len(c.Command) && argsSize > maxValue {
				words[i] = verbatim(word)
			}
		case isShellProgram(words[:i]):
			words[i] = ". " + file(word)
		default:
			words[i] = wire.FilePrefix + file(word)
		}
	}
	copy(c.Command, words)
	copy(c.Args, words[len(c.Command):])
	return moved
}

// isShellProgram reports whether the word after these is the text of `sh -c`.
func isShellProgram(before []string) bool {
	if len(before) == 0 || !commandFlag.MatchString(before[len(before)-1]) {
		return false
	}
	return slices.ContainsFunc(before, func(word string) bool { return slices.Contains(shells, path.Base(word)) })
}

// abridged shortens a node's name to maxNodeName. It keeps the end, where Kubeflow Pipelines reads the attempt's
// number.
func abridged(name string) string {
	if len(name) <= maxNodeName {
		return name
	}
	return strings.ToValidUTF8(name[:maxNodeName/2]+"..."+name[len(name)-maxNodeName/2:], "")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:10])
}
