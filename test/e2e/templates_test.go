package e2e

import (
	"fmt"
	"strings"
)

// A chain makes the template "main", which makes calls one after another. A call is a template's
// name, perhaps followed by a comma and more fields in YAML. In those, "@" is "steps" or "tasks".
type chain func(calls ...string) string

var chains = map[string]chain{"steps": steps, "dag": dag}

func steps(calls ...string) string {
	var groups []string
	for _, call := range calls {
		name, fields, _ := strings.Cut(call, ",")
		groups = append(groups, fmt.Sprintf("[{name: %s, template: %[1]s, %s}]", name, strings.ReplaceAll(fields, "@", "steps")))
	}
	return "{name: main, steps: [" + strings.Join(groups, ", ") + "]}"
}

func dag(calls ...string) string {
	var tasks []string
	previous := ""
	for _, call := range calls {
		name, fields, _ := strings.Cut(call, ",")
		tasks = append(tasks, fmt.Sprintf("{name: %s, template: %[1]s, dependencies: [%s], %s}", name, previous, strings.ReplaceAll(fields, "@", "tasks")))
		previous = name
	}
	return "{name: main, dag: {tasks: [" + strings.Join(tasks, ", ") + "]}}"
}

// takesIn declares the input that passes fills.
const takesIn = "inputs: {parameters: [{name: in}]}"

func passes(value string) string {
	return fmt.Sprintf("arguments: {parameters: [{name: in, value: %q}]}", value)
}

// givesOut declares an output that is read from /tmp/out.
const givesOut = "outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}"

const carryOn = "continueOn: {failed: true, error: true}"

// instant is a template that needs no pod, so that the node takes nothing from the API server.
const instant = "{name: main, suspend: {duration: '0'}}"
