package follow

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
)

func TestBrokenLogIsNeitherRepeatedNorCut(t *testing.T) {
	var got []string
	s := stream{logs: new(logs), show: func(line string) { got = append(got, line) }}
	going := func() bool { return false }
	long := strings.Repeat("x", maxLine)
	if s.copyLines(io.MultiReader(strings.NewReader("one\r\n\ntw"), iotest.ErrReader(io.ErrUnexpectedEOF)), going) == nil {
		t.Error("the break went unnoticed")
	}
	if err := s.copyLines(strings.NewReader("one\r\n\ntwo\n"+long+"y\nlast"), going); err != nil {
		t.Error(err)
	}
	if want := []string{"one", "", "two", long, "y", "last"}; !slices.Equal(got, want) {
		t.Errorf("got %.10q", got)
	}
}

func roundTrip(t *testing.T, value any) *unstructured.Unstructured {
	t.Helper()
	object := new(unstructured.Unstructured)
	text, err := json.Marshal(value)
	if err == nil {
		err = object.UnmarshalJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAnswerKeepsNodesAsTheyWereStored(t *testing.T) {
	nodes := map[string]*api.Node{
		"other": {ID: "other", Phase: api.Running},
		"ask": {ID: "ask", Phase: api.Running, Outputs: &api.Outputs{Parameters: []api.Parameter{
			{Name: "size", GlobalName: "chosen", ValueFrom: &api.ValueFrom{Supplied: &struct{}{}}},
		}}},
	}
	packed, err := compress(nodes)
	if err != nil {
		t.Fatal(err)
	}
	for _, status := range []api.Status{{Nodes: nodes}, {CompressedNodes: packed}} {
		wf := api.Workflow{Status: status}
		wf.APIVersion, wf.Kind = api.APIVersion, "Workflow"
		object := roundTrip(t, wf)
		answer := Answer{NodeID: "ask", Values: map[string]string{"size": "big"}}
		if err := applyAnswer(object, answer, time.Unix(9, 0)); err != nil {
			t.Fatal(err)
		}
		object = roundTrip(t, object.Object)
		if _, has, _ := unstructured.NestedMap(object.Object, "status", "nodes"); has != (status.Nodes != nil) {
			t.Errorf("has plain nodes: %v", has)
		}
		written, err := snapshotOf(roundTrip(t, object.Object))
		if err != nil {
			t.Fatal(err)
		}
		got := written.Workflow.Status
		node, global := got.Nodes["ask"], got.Outputs.Parameters[0]
		if node.Phase != api.Succeeded || node.FinishedAt.Unix() != 9 || *node.Outputs.Parameters[0].Value != "big" ||
			global.Name != "chosen" || *global.Value != "big" || got.Nodes["other"].Phase != api.Running {
			t.Errorf("got %v", written.Object)
		}
		if applyAnswer(object, answer, time.Unix(9, 0)) == nil {
			t.Error("a finished step was answered again")
		}
	}
}
