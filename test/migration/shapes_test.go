package migration

import (
	"fmt"

	"oarlock.dev/oarlock/test/internal/rig"
)

// Every workflow has three steps. The first runs through the move in, the second through
// the release, and each passes a value to the next, which another controller starts.
const (
	await   = rig.StayAlive + `until [ -e $MARK.go ]; do sleep 1; done; `
	takesIn = "inputs: {parameters: [{name: in}]}"
	gives   = "outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}"
	// permits is the limit of the semaphore that one shape shares.
	permits = 3
)

func calls(prefix string) (first, second, third string) {
	const passes = `arguments: {parameters: [{name: in, value: "{{%s.%s}}"}]}`
	return "name: first, template: first",
		"name: second, template: second, " + fmt.Sprintf(passes, prefix, "first.outputs.parameters.out"),
		"name: third, template: third, " + fmt.Sprintf(passes, prefix, "second.outputs.result")
}

// leaves returns the three steps' templates. wrap is applied to each script, and more is a field of each.
func leaves(wrap func(string) string, more string) []string {
	return []string{
		rig.Shell("first", wrap(await+"echo one >/tmp/out"), gives, more),
		rig.Shell("second", wrap(await+"echo {{inputs.parameters.in}}-two"), takesIn, more),
		rig.Shell("third", wrap("[ {{inputs.parameters.in}} = one-two ]"), takesIn, more),
	}
}

type shape struct {
	name, settings string
	templates      []string
	// runs counts those besides the three steps'.
	runs rig.Runs
	// permits, unless zero, is how many workflows of the shape may run at once.
	permits int
}

// lock returns a synchronization of one mutex or semaphore, in the only form that Argo 3.5 has or in the only one that Argo 4 has.
func lock(kind, body string, singular bool) string {
	if singular {
		return fmt.Sprintf("synchronization: {%s: {%s}}", kind, body)
	}
	return fmt.Sprintf("synchronization: {%s: [{%s}]}", map[string]string{"mutex": "mutexes", "semaphore": "semaphores"}[kind], body)
}

func shapes(singular bool) []shape {
	bare := func(script string) string { return script }
	a, b, c := calls("steps")
	sequence := fmt.Sprintf("[{%s}], [{%s}], [{%s}]", a, b, c)
	steps := "{name: main, steps: [" + sequence + "]}"
	a, b, c = calls("tasks")
	return []shape{
		{name: "steps", settings: "podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}", templates: append(leaves(bare, ""), steps)},
		{name: "dag", runs: rig.Runs{"item": 2}, templates: append(leaves(bare, "retryStrategy: {limit: 1}"), rig.Shell("item", ""), fmt.Sprintf(
			"{name: main, dag: {tasks: [{%s}, {name: items, template: item, depends: first, withItems: [1, 2]}, {%s, depends: first}, {%s, depends: second && items}]}}", a, b, c))},
		{name: "exit", settings: "onExit: last", runs: rig.Runs{"last": 1}, templates: append(leaves(bare, lock("mutex", "name: '{{workflow.name}}'", singular)), steps, rig.Shell("last", ""))},
		{name: "daemon", runs: rig.Runs{"server": 1}, templates: append(leaves(bare, ""),
			rig.Shell("server", await, "daemon: true"), "{name: main, steps: [[{name: server, template: server}], "+sequence+"]}")},
		{name: "semaphore", permits: permits, settings: lock("semaphore", "configMapKeyRef: {name: limits, key: all}", singular), templates: append(leaves(rig.Visit, ""), steps)},
		{name: "mutex", permits: 1, settings: lock("mutex", "name: of-workflows", singular), templates: append(leaves(bare, ""), steps)},
		{name: "root", permits: 1, templates: append(leaves(bare, ""), "{name: main, "+lock("mutex", "name: of-templates", singular)+", steps: ["+sequence+"]}")},
	}
}
