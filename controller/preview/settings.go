package preview

import (
	"errors"
	"strings"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/checkup"
)

// Settings says what a replica would make of the data of Argo's ConfigMap and of Argo's variables. A variable
// whose value is unknown is nil. It is for `oarlock doctor`, and its types are not for use outside this module.
func Settings(data map[string]string, variables map[string]*string) checkup.Settings {
	s := checkup.Settings{Ignored: map[string]string{}}
	if cfg, _, err := config.Parse(data, config.Settings{}); err == nil {
		s.InstanceID = cfg.InstanceID
	} else {
		s.BadConfigMap = err
	}
	known := map[string]string{}
	for name, value := range variables {
		if value != nil {
			known[name] = *value
		}
		for _, warning := range config.VariableWarnings(func(asked string) string { return map[string]string{name: "set"}[asked] }) {
			_, s.Ignored[name], _ = strings.Cut(warning, ": ")
		}
	}
	getenv := func(name string) string { return known[name] }
	_, errUpkeep := config.ReadUpkeep(getenv)
	_, errSwitches := config.ReadSwitches(getenv)
	s.BadVariables = errors.Join(errUpkeep, errSwitches)
	return s
}

func (r *review) settingsSubject() string {
	return checkup.Subject("ConfigMap", r.ArgoNamespace, r.ConfigMap)
}

// checkSettings reads the data of Argo's ConfigMap.
func (r *review) checkSettings(data map[string]string) {
	cfg, warnings, err := config.Parse(data, r.cfg.Settings)
	if err != nil {
		r.add(checkup.Error, r.settingsSubject(), "no replica would start: "+err.Error(), "correct the ConfigMap")
		return
	}
	r.cfg = cfg
	for _, warning := range warnings {
		r.add(checkup.Note, r.settingsSubject(), warning, "leave it there for as long as Argo's controller runs")
	}
}

// judgeSplit names the settings that each of two controllers would apply without regard to the other.
func judgeSplit(subject string, cfg *config.Config) (findings checkup.Findings) {
	for _, setting := range []struct {
		set         bool
		key, effect string
	}{
		{cfg.Parallelism > 0, "parallelism", "up to twice as many workflows can run"},
		{cfg.ResourceRateLimit != nil, "resourceRateLimit", "pods can be created at up to twice that rate"},
		{cfg.Retention != nil, "retentionPolicy", "up to twice as many finished workflows are kept"},
	} {
		if setting.set {
			findings.Add(checkup.Warning, subject,
				"while namespaces are split, each controller applies "+setting.key+" to its own side, so "+setting.effect,
				"if the total matters, halve it until every namespace is adopted")
		}
	}
	return findings
}
