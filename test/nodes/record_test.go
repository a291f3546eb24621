//go:build linux

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/nodes/internal/multinode"
)

// Scripts for step.
const (
	// block runs until the record's release.
	block = `until [ -e /record/{{workflow.name}}.go ]; do sleep 1; done`
	// blockFirst blocks in a step's first attempt only.
	blockFirst = `[ {{retries}} != 0 ] || ` + block
)

// powerLoss is how a run ends that could not record its exit code.
const powerLoss = "power-loss"

// step returns a template that records its start and its exit code around a script. Fields are more of the template, in YAML.
func step(name, script string, fields ...string) string {
	const prologue = `note() { echo "$HOST {{workflow.name}} $ARGO_NODE_ID $1 $2" >>/record/events; }; ` +
		`trap 'note exit $?' EXIT; trap 'exit 143' TERM; note start -; `
	return fmt.Sprintf(`{name: %s, volumes: [{name: record, hostPath: {path: "{{workflow.parameters.record}}"}}],
		container: {image: %q, command: [sh, -c, %q], volumeMounts: [{name: record, mountPath: /record}],
			env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}, %s}`,
		name, multinode.Busybox, prologue+script, strings.Join(fields, ", "))
}

// holding returns a script that records that it has a lock, until it ends.
func holding(lock, script string) string { return "note holds " + lock + "; " + script }

// A record is the file that steps on all nodes append to. Its order is the true order of events.
type record struct {
	t      *testing.T
	folder string
}

// A run is one start of a step's container.
type run struct {
	host, workflow, nodeID string
	// end is its exit code or powerLoss, and empty while it runs.
	end string
	// lock is the one that it held, if any. Holders counts those who had that just after it came, itself included.
	lock    string
	holders int
}

// settings is the start of the spec of a workflow that has steps.
func (r record) settings() string {
	return fmt.Sprintf("arguments: {parameters: [{name: record, value: %q}]}, ", r.folder)
}

// release ends the block of some workflows' steps.
func (r record) release(workflows ...string) {
	for _, name := range workflows {
		rig.Check(r.t, os.WriteFile(filepath.Join(r.folder, name+".go"), nil, 0o644))
	}
}

// notePowerLoss records that all runs on a node have ended.
func (r record) notePowerLoss(host string) {
	file, err := os.OpenFile(filepath.Join(r.folder, "events"), os.O_WRONLY|os.O_APPEND, 0)
	rig.Check(r.t, err)
	defer file.Close()
	_, err = fmt.Fprintln(file, host, "- -", powerLoss, "-")
	rig.Check(r.t, err)
}

// runs returns the runs of a workflow, or of all if its name is empty, in the order of their starts.
func (r record) runs(workflow string) (all []*run) {
	text, _ := os.ReadFile(filepath.Join(r.folder, "events")) // There is no file before the first start.
	latest := map[string]*run{}
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		var host, name, id, event, detail string
		_, err := fmt.Sscan(line, &host, &name, &id, &event, &detail)
		rig.Check(r.t, err)
		if event == "start" || event == "exit" && latest[id] == nil {
			latest[id] = &run{host: host, workflow: name, nodeID: id}
			all = append(all, latest[id])
		}
		switch event {
		case "exit":
			latest[id].end = detail
		case "holds":
			latest[id].lock = detail
			latest[id].holders = len(running(all, func(other *run) bool { return other.lock == detail }))
		case powerLoss:
			for _, cut := range running(all, func(other *run) bool { return other.host == host }) {
				cut.end = powerLoss
			}
		}
	}
	return slices.DeleteFunc(all, func(other *run) bool { return workflow != "" && other.workflow != workflow })
}

// running returns the runs that match and have not ended.
func running(runs []*run, matches func(*run) bool) []*run {
	return slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.end != "" || !matches(r) })
}
