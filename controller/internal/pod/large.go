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

// moveLargeValues replaces each value that no program could be started with by
// the name of a file, and returns the ConfigMap of those files, or nil.
func (b *builder) moveLargeValues() (*corev1.ConfigMap, error) {
	s := &b.pod.Spec
	mounted := false
	for c := range allContainers(s) {
		if b.moveFrom(c) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: valuesVolume, MountPath: valuesDir})
			mounted = true
		}
	}
	if len(b.values) == 0 {
		return nil, nil
	}
	size := 0
	for _, value := range b.values {
		size += len(value)
	}
	if size > maxValues {
		return nil, fmt.Errorf("the step's large arguments, variables and script come to %d bytes, and the limit is %d", size, maxValues)
	}
	// A retried step may have other values under the same pod name, so the name covers the content.
	prefix := strings.TrimRight(b.pod.Name[:min(len(b.pod.Name), maxNamePrefix)], ".-")
	name := prefix + "-" + digest(b.pod.Name+string(b.Workflow.UID)+strings.Join(slices.Sorted(maps.Keys(b.values)), ""))
	if mounted {
		s.Volumes = append(s.Volumes, corev1.Volume{Name: valuesVolume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}}})
	}
	for _, v := range s.Volumes {
		if (v.Name == valuesVolume || v.Name == scriptVolume) && v.ConfigMap != nil && v.ConfigMap.Name == "" {
			v.ConfigMap.Name = name
		}
	}
	return &corev1.ConfigMap{ObjectMeta: b.ownedMetadata(name), Immutable: new(true), Data: b.values}, nil
}

func (b *builder) moveFrom(c *corev1.Container) (moved bool) {
	file := func(value string) string {
		moved = true
		return path.Join(valuesDir, b.keepValue(value))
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
			// Argo takes all of a long list of arguments out of Kubernetes' hands, so none is expanded.
			if i >= len(c.Command) && argsSize > maxValue {
				words[i] = verbatim(words[i : i+1])[0]
			}
		case isShellProgram(words[:i]):
			words[i] = ". " + file(word)
		default:
			words[i] = wire.FilePrefix + file(word)
		}
	}
	copy(c.Args, words[copy(c.Command, words):])
	return moved
}

// isShellProgram reports whether the word after these is the text of `sh -c`.
func isShellProgram(before []string) bool {
	if len(before) == 0 || !commandFlag.MatchString(before[len(before)-1]) {
		return false
	}
	return slices.ContainsFunc(before, func(word string) bool { return slices.Contains(shells, path.Base(word)) })
}

// keepValue returns the ConfigMap key under which the value will be.
func (b *builder) keepValue(value string) string {
	if b.values == nil {
		b.values = map[string]string{}
	}
	key := digest(value)
	b.values[key] = value
	return key
}

// abridged keeps the end of a node's name, where Kubeflow Pipelines reads the attempt's number.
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
