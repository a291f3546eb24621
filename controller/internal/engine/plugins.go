package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
)

// NeedPlugins asks for the ConfigMaps of the Need's Namespace that are labelled as executor plugins.
const NeedPlugins NeedKind = "executor plugins"

// plugins returns the servers that a plugin template is offered to: the workflow's own, or else those that are installed.
func (p *pass) plugins() (plugins []spec.ExecutorPlugin, err error) {
	switch own := p.plan.Spec.ExecutorPlugins; {
	case len(own) > 0 && p.cfg.WorkflowPlugins:
		return own, nil
	case len(own) > 0:
		return nil, errors.New("executorPlugins needs a controller that was started with --workflow-level-executor-plugins")
	case !p.cfg.Plugins:
		return nil, errors.New("plugin templates need a controller that was started with --executor-plugins")
	}
	// A namespace's own plugin takes the place of the controller's of the same name.
	for _, namespace := range slices.Compact([]string{p.wf.Namespace, p.cfg.ArgoNamespace}) {
		need := Need{Kind: NeedPlugins, Namespace: namespace}
		answer, ok := p.ask(Request{Need: need})
		if !ok {
			return nil, errNotYet
		}
		if err := need.failure(answer); err != nil {
			return nil, err
		}
		for _, configMap := range answer.ConfigMaps {
			var plugin spec.ExecutorPlugin
			plugin.Name = strings.TrimSuffix(configMap.Name, "-executor-plugin")
			plugin.Spec.Sidecar.AutomountServiceAccountToken = configMap.Data["sidecar.automountServiceAccountToken"] == "true"
			if err := decodeContainer([]byte(configMap.Data["sidecar.container"]), &plugin.Spec.Sidecar.Container); err != nil {
				return nil, fmt.Errorf("sidecar.container of ConfigMap %s/%s: %w", namespace, configMap.Name, err)
			}
			if !slices.ContainsFunc(plugins, func(other spec.ExecutorPlugin) bool { return other.Name == plugin.Name }) {
				plugins = append(plugins, plugin)
			}
		}
	}
	return plugins, nil
}

func decodeContainer(text []byte, container *corev1.Container) error {
	data, err := yamltext.ToJSON(text)
	if err == nil {
		err = quantity.Check[corev1.Container](data)
	}
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(text, container)
}
