package track

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

func event(version int, uid, status string) string {
	return fmt.Sprintf(`{"type":"MODIFIED","object":{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow",`+
		`"metadata":{"namespace":"ns","name":"wf","uid":%q,"resourceVersion":"%d","labels":{%q:"Running"}},"status":{%s}}}`+"\n",
		uid, version, api.LabelPhase, status)
}

func TestAudit(t *testing.T) {
	nodes := func(phase string) string { return `{"n":{"phase":"` + phase + `"}}` }
	plain := func(phase string) string { return `"nodes":` + nodes(phase) }
	packed := func(phase string) string {
		return `"compressedNodes":"` + api.CompressNodes([]byte(nodes(phase))) + `"`
	}
	for title, c := range map[string]struct {
		versions []string
		want     int
	}{
		"forwards":           {[]string{"", plain("Pending"), plain("Succeeded"), packed("Succeeded")}, 0},
		"reopened":           {[]string{plain("Succeeded"), plain("Pending"), plain("Running"), plain("Failed")}, 1},
		"another result":     {[]string{packed("Succeeded"), packed("Failed")}, 1},
		"gone":               {[]string{plain("Skipped"), ""}, 1},
		"the whole workflow": {[]string{`"phase":"Failed"`, `"phase":"Running"`}, 1},
	} {
		var events strings.Builder
		for i, status := range c.versions {
			events.WriteString(event(i, "u", status) + event(i, "other", ""))
		}
		if got, err := audit(strings.NewReader(events.String())); got != c.want || err != nil {
			t.Errorf("%s: got %d, %v", title, got, err)
		}
	}
	if _, err := audit(strings.NewReader(event(1, "u", `"compressedNodes":"damaged"`))); err == nil {
		t.Error("nodes that cannot be read passed")
	}
}

func TestAWatchGoesOnFromItsLastWholeEvent(t *testing.T) {
	spool, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer spool.Close()
	w := &Watcher{recorder: NewRecorder(), spool: spool, kept: map[types.UID]int{}}
	w.recorder.Expect(name, Main, at(0))
	version, err := w.readWorkflows(strings.NewReader(event(7, "u", "")+strings.TrimSuffix(event(8, "u", ""), "}}\n")), "1")
	kept, _ := os.ReadFile(spool.Name())
	if version != "7" || err != nil || string(kept) != event(7, "u", "") || w.recorder.Counts(Main).Begun != 1 {
		t.Errorf("got version %q and %v, and kept %s", version, err, kept)
	}
	if _, err = w.readWorkflows(strings.NewReader(event(10, "u", "")), "7"); err != nil {
		t.Fatal(err)
	}
	if written, last := w.Stored(); last != len(event(10, "u", "")) || written != len(kept)+last {
		t.Errorf("it counts %d bytes in all versions, and %d in the last", written, last)
	}
	expired := `{"type":"ERROR","object":{"kind":"Status","metadata":{},"message":"too old resource version","code":410}}` + "\n"
	if _, err := w.readWorkflows(strings.NewReader(expired), "7"); err == nil || !strings.Contains(err.Error(), "too old") {
		t.Errorf("a gap in the record gave %v", err)
	}
}
