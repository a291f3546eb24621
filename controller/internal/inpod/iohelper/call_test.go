//go:build linux

package iohelper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"

	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestEveryTemplateTypeThatCallsOutIsRun(t *testing.T) {
	// Each of these fails in its own case of runTemplate, before anything is sent anywhere.
	invalid := map[string]string{
		"resource": `{"action": "none"}`,
		"http":     `{"url": ":"}`,
		"data":     `{"source": {"artifactPaths": {"name": "nowhere"}}}`,
		"plugin":   `{"plugins": []}`,
	}
	env, err := driver.NewEnv()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range spec.TemplateTypes {
		var template spec.Template
		_ = json.Unmarshal(fmt.Appendf(nil, `{%q: {}}`, name), &template) // It fails for steps, which is a list.
		if !template.CallsOut() {
			continue
		}
		j, err := job.Parse(fmt.Sprintf(`{"call": {%q: %s}}`, name, invalid[name]))
		if err != nil {
			t.Errorf("%s needs a field in job.Call, and a sample here: %v", name, err)
			continue
		}
		h := &helper{Env: env, scratchDir: t.TempDir(), log: io.Discard}
		if err := h.runTemplate(t.Context(), j.Call, "uid", &wire.Report{}); err == nil || errors.Is(err, errNoTemplate) {
			t.Errorf("%s needs a case in runTemplate: got %v", name, err)
		}
	}
}
