package podbuild

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
)

// plugins returns the servers that a plugin template is offered to: the workflow's own, or else those that are installed.
func plugins(cfg *config.Config, asker *need.Asker, own []spec.ExecutorPlugin, ownNamespace string) ([]spec.ExecutorPlugin, flow.Result) {
	switch {
	case len(own) > 0 && cfg.WorkflowPlugins:
		return own, flow.Done
	case len(own) > 0:
		return nil, flow.Failed(errors.New("executorPlugins needs a controller that was started with --workflow-level-executor-plugins"))
	case !cfg.Plugins:
		return nil, flow.Failed(errors.New("plugin templates need a controller that was started with --executor-plugins"))
	}
	var plugins []spec.ExecutorPlugin
	// A namespace's own plugin takes the place of the controller's of the same name.
	for _, namespace := range slices.Compact([]string{ownNamespace, cfg.ArgoNamespace}) {
		answer, r := asker.Read(need.Need{Kind: need.Plugins, Namespace: namespace})
		if !r.IsDone() {
			return nil, r
		}
		for _, configMap := range answer.ConfigMaps {
			var plugin spec.ExecutorPlugin
			plugin.Name = strings.TrimSuffix(configMap.Name, "-executor-plugin")
			plugin.Spec.Sidecar.AutomountServiceAccountToken = configMap.Data["sidecar.automountServiceAccountToken"] == "true"
			if err := decodeContainer([]byte(configMap.Data["sidecar.container"]), &plugin.Spec.Sidecar.Container); err != nil {
				return nil, flow.Failed(fmt.Errorf("sidecar.container of ConfigMap %s/%s: %w", namespace, configMap.Name, err))
			}
			if !slices.ContainsFunc(plugins, func(other spec.ExecutorPlugin) bool { return other.Name == plugin.Name }) {
				plugins = append(plugins, plugin)
			}
		}
	}
	return plugins, flow.Done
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
