//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// An environment is variables in the order in which they were first set.
type environment struct {
	names  []string
	values map[string]string
}

func (e *environment) set(name, value string) {
	if _, known := e.values[name]; !known {
		e.names = append(e.names, name)
	}
	if e.values == nil {
		e.values = map[string]string{}
	}
	e.values[name] = value
}

func (e *environment) setDefault(name, value string) {
	if _, known := e.values[name]; !known {
		e.set(name, value)
	}
}

func (e *environment) list() []string {
	list := make([]string, len(e.names))
	for i, name := range e.names {
		list[i] = name + "=" + e.values[name]
	}
	return list
}

// expand replaces each $(NAME) that is set, and each $$ with $, as Kubernetes does.
func (e *environment) expand(text string) string {
	var out strings.Builder
	lastClose := strings.LastIndexByte(text, ')')
	for i := 0; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "$$"):
			out.WriteByte('$')
			i++
		case strings.HasPrefix(text[i:], "$(") && i < lastClose:
			end := i + strings.IndexByte(text[i:], ')')
			value, known := e.values[text[i+2:end]]
			if !known {
				value = text[i : end+1]
			}
			out.WriteString(value)
			i = end
		default:
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

func (e *environment) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = e.expand(text)
	}
	return expanded
}

// environment resolves a container's variables. Its errors are worded as a kubelet's.
func (c *container) environment(ctx context.Context) (*environment, error) {
	env := &environment{}
	api := netip.AddrPortFrom(c.run.node.Gateway.Addr(), apiPort)
	if c.inHostNetwork() {
		api = c.run.node.APIServer
	}
	env.set("KUBERNETES_SERVICE_HOST", api.Addr().String())
	env.set("KUBERNETES_SERVICE_PORT", strconv.Itoa(int(api.Port())))
	env.set("KUBERNETES_SERVICE_PORT_HTTPS", strconv.Itoa(int(api.Port())))
	env.set("KUBERNETES_PORT", "tcp://"+api.String())

	objects := c.run.newReader()
	for _, from := range c.spec.EnvFrom {
		var ref reference
		if from.SecretRef != nil {
			ref = reference{kindSecret, from.SecretRef.Name, isTrue(from.SecretRef.Optional)}
		} else {
			ref = reference{kindConfigMap, from.ConfigMapRef.Name, isTrue(from.ConfigMapRef.Optional)}
		}
		data, err := objects.read(ctx, ref)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			env.set(from.Prefix+key, string(data[key]))
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			env.set(variable.Name, env.expand(variable.Value))
		} else if value, found, err := c.valueFrom(ctx, objects, variable.ValueFrom); err != nil {
			return nil, err
		} else if found {
			env.set(variable.Name, value)
		}
	}
	return env, nil
}

func (c *container) valueFrom(ctx context.Context, objects *reader, from *corev1.EnvVarSource) (value string, found bool, err error) {
	var ref reference
	var key string
	switch {
	case from.FieldRef != nil:
		value, err = podField(c.run.pod, c.run.sandbox.IP.String(), from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = resourceField(c.run.pod, c.spec.Name, from.ResourceFieldRef, c.run.node.capacity)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		ref, key = reference{kindConfigMap, from.ConfigMapKeyRef.Name, isTrue(from.ConfigMapKeyRef.Optional)}, from.ConfigMapKeyRef.Key
	case from.SecretKeyRef != nil:
		ref, key = reference{kindSecret, from.SecretKeyRef.Name, isTrue(from.SecretKeyRef.Optional)}, from.SecretKeyRef.Key
	default:
		return "", false, errors.New("the local node does not support this kind of valueFrom")
	}
	data, err := objects.read(ctx, ref)
	text, found := data[key]
	if err == nil && !found && objects.requires(ref) {
		err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, ref.kind, c.run.pod.Namespace, ref.name)
	}
	return string(text), found, err
}
