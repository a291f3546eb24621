package console

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/cmd/internal/follow"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/api"
)

func suspended(t *testing.T) *api.Workflow {
	t.Helper()
	wf := new(api.Workflow)
	err := json.Unmarshal([]byte(`{"metadata": {"name": "wf", "namespace": "ns"}, "status": {"phase": "Running", "nodes": {"wf-1": {
		"id": "wf-1", "name": "wf[0].approve", "type": "Suspend", "phase": "Running",
		"inputs": {"parameters": [{"name": "size", "enum": ["2", "1", "big"], "value": "big"}]},
		"outputs": {"parameters": [
			{"name": "size", "valueFrom": {"supplied": {}}},
			{"name": "fixed", "value": "x"},
			{"name": "note", "valueFrom": {"supplied": {}, "default": "none"}}]}}}}}`), wf)
	if err != nil {
		t.Fatal(err)
	}
	return wf
}

func typeInto(p pause, keys string) (answer *follow.Answer) {
	f := form{pause: p}
	for _, key := range keys {
		answer = f.press(key)
	}
	return answer
}

func TestFormAsksForEachSuppliedOutput(t *testing.T) {
	for keys, want := range map[string]map[string]string{
		"\r\r":                             {"size": "big", "note": "none"},
		"3\rhello\r":                       {"size": "big", "note": "hello"},
		"1\r\r":                            {"size": "1", "note": "none"},
		"huge\r9\r2\r\r":                   {"size": "2", "note": "none"},
		"x\x15\rné\x7fo\x1b[1;5D\x1bOA!\r": {"size": "big", "note": "no!"},
	} {
		got := typeInto(pausesOf(suspended(t))[0], keys)
		if diff := cmp.Diff(&follow.Answer{NodeID: "wf-1", Values: want}, got); diff != "" {
			t.Errorf("%q: %s", keys, diff)
		}
	}
}

func TestFormConfirms(t *testing.T) {
	for keys, want := range map[string]*follow.Answer{"\r": {}, "Y\r": {}, "no\r": {Refused: true}, "maybe\r": nil} {
		if diff := cmp.Diff(want, typeInto(pause{}, keys)); diff != "" {
			t.Errorf("%q: %s", keys, diff)
		}
	}
}

func TestPlainOutputHintsOnce(t *testing.T) {
	notTerminal, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer notTerminal.Close()
	var out strings.Builder
	c := Open(Options{Out: notTerminal, Writer: &out, Kubeconfig: "/my files/config"})
	c.Update(suspended(t))
	c.Log("wf[0].build", "sidecar")("\x1b[2Jdone")
	c.Update(suspended(t))
	c.Close()
	const target = "wf -n ns --kubeconfig '/my files/config' --node-field-selector id=wf-1"
	want := `approve: Running
approve is suspended. To resume it:
  argo node set ` + target + ` --output-parameter 'size=2|1|big' --output-parameter note=VALUE
  argo resume ` + target + `
build/sidecar | \x1b[2Jdone

‖ wf[0].approve

wf Running
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestRedrawErasesTheWholeOldFrame(t *testing.T) {
	size := view.Size{Width: 79, Height: 24}
	s := screen{size: func() view.Size { return size }}
	frame := []string{"", strings.Repeat("x", 79), "end"}
	s.redraw(nil, frame)
	if again := s.redraw(nil, frame); again != nil {
		t.Errorf("an unchanged frame was drawn again: %q", again)
	}
	if got := string(s.redraw([]byte("log\n"), frame)); !strings.Contains(got, "\r\x1b[2A\x1b[Jlog\r\n") {
		t.Errorf("got %q", got)
	}
	size.Width = 29
	if got := string(s.redraw(nil, nil)); !strings.Contains(got, "\r\x1b[4A\x1b[J") {
		t.Errorf("after narrowing, got %q", got)
	}
}
