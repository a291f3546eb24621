//go:build linux

package chaos

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
)

// A shape is a kind of workflow. They are small, since a pod costs far more than anything that the replicas do.
type shape struct {
	name string
	// templates begin at "main", and settings are more of the spec.
	templates []string
	settings  string
	// runs lists what its steps must record, once each.
	runs []string
}

// step returns a template that records its run under a word, and then runs a script.
func step(name, word, script string, fields ...string) string {
	return fmt.Sprintf(`{name: %s, container: {image: busybox, command: [sh, -c, %q], volumeMounts: [{name: marks, mountPath: /marks}]}, %s}`,
		name, "echo {{workflow.name}} "+word+" >>/marks/runs; "+script, strings.Join(fields, ", "))
}

const oneThenTwo = "{name: main, steps: [[{name: one, template: one}], [{name: two, template: two}]]}"

var (
	single = shape{name: "single", runs: []string{"one"}, templates: []string{step("main", "one", "")}}
	slow   = shape{name: "slow", runs: []string{"one"}, templates: []string{step("main", "one", "sleep 3")}}
	chain  = shape{name: "chain", runs: []string{"one", "two"}, templates: []string{oneThenTwo, step("one", "one", ""), step("two", "two", "")}}
	fanOut = shape{name: "fan-out", runs: []string{"a", "b", "join"}, templates: []string{
		`{name: main, dag: {tasks: [{name: part, template: part, withItems: [a, b], arguments: {parameters: [{name: in, value: "{{item}}"}]}},
			{name: join, template: join, depends: part}]}}`,
		step("part", "{{inputs.parameters.in}}", "", "inputs: {parameters: [{name: in}]}"), step("join", "join", ""),
	}}
	retried = shape{name: "retried", runs: []string{"try-0", "try-1"}, templates: []string{
		step("main", "try-{{retries}}", "[ {{retries}} = 1 ]", "retryStrategy: {limit: 3}"),
	}}
	passing = shape{name: "passing", runs: []string{"one", "the-result"}, templates: []string{
		`{name: main, steps: [[{name: one, template: one}],
			[{name: two, template: two, arguments: {parameters: [{name: in, value: "{{steps.one.outputs.result}}"}]}}]]}`,
		step("one", "one", "echo the-result"), step("two", "{{inputs.parameters.in}}", "", "inputs: {parameters: [{name: in}]}"),
	}}
	exiting = shape{name: "exiting", runs: []string{"one", "Succeeded"}, settings: "onExit: last", templates: []string{
		step("main", "one", ""), step("last", "{{workflow.status}}", ""),
	}}
	lockedStep  = shape{name: "locked-step", runs: []string{"one"}, templates: []string{step("main", "one", visit("sleep 0.5"), takesSemaphore)}}
	lockedWhole = shape{name: "locked-whole", runs: []string{"one"}, settings: takesSemaphore, templates: []string{step("main", "one", visit("sleep 0.5"))}}

	// spanning runs from before a round's first fault until after its last, so every owner in between inherits it,
	// and its permit must be restored after every wipe.
	spanning = shape{name: "spanning", runs: []string{"one", "two"}, templates: []string{
		oneThenTwo, step("one", "one", visit("until [ -e /marks/{{workflow.name}}.go ]; do sleep 1; done"), takesSemaphore), step("two", "two", ""),
	}}

	// mix is what the stream of workflows cycles through. Those that take a permit come together, and so contend.
	mix = slices.Concat([]shape{lockedStep, lockedWhole, lockedStep, slow, slow, fanOut, retried, passing, exiting},
		slices.Repeat([]shape{chain}, 4), slices.Repeat([]shape{single}, 47))
)

// object returns a workflow whose pods are deleted as soon as they end, which is when a stale owner would run them again.
// They use the host's network and no token, which spares the node most of its work.
func (s shape) object(name, marks string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: %s, kind: Workflow, metadata: {name: %s}, spec: {entrypoint: main,
		podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}, hostNetwork: true, podSpecPatch: '{"automountServiceAccountToken": false}',
		volumes: [{name: marks, hostPath: {path: %q}}], templates: [%s], %s}}`,
		api.APIVersion, name, marks, strings.Join(s.templates, ", "), s.settings), object)
}
