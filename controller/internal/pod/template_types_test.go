package pod

import (
	"reflect"
	"testing"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestEveryTemplateTypeThatHasAPodIsBuilt(t *testing.T) {
	samples := map[string]string{
		"container":    `{image: app}`,
		"containerSet": `{containers: [{name: main, image: app}]}`,
		"steps":        `[]`,
		"script":       `{image: app, command: [sh], source: x}`,
		"dag":          `{tasks: []}`,
		"suspend":      `{}`,
		"resource":     `{action: get}`,
		"data":         `{source: {artifactPaths: {name: a, s3: {endpoint: e, bucket: b, key: k}}}}`,
		"http":         `{url: u}`,
		"plugin":       `{hello: {}}`,
	}
	for _, name := range spec.TemplateTypes {
		t.Run(name, func(t *testing.T) {
			if samples[name] == "" {
				t.Fatal("add a sample of this type")
			}
			r := request(t, name+": "+samples[name], "")
			r.Plugins = *decode[[]spec.ExecutorPlugin](t, `[{spec: {sidecar: {container: {name: p, ports: [{containerPort: 1}]}}}}]`)
			if _, err := Build(r); (err == nil) != r.Template.NodeType().RunsPod() {
				t.Fatalf("mainContainers must cover exactly the types that have a pod, and Build's error is %v", err)
			}
			call, err := newCall(r.Template, nil)
			if described := !reflect.DeepEqual(call, &job.Call{}); err != nil || described != r.Template.CallsOut() {
				t.Errorf("newCall must cover exactly the types that call out, and gives %+v, %v", call, err)
			}
		})
	}
}
