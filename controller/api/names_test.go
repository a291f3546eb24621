package api

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodNamesAreThoseThatClientsWorkOut(t *testing.T) {
	// 3826002220 is FNV-1a-32 of "a", a published test vector.
	const id = "wf-3826002220"
	if got := NodeID("wf", "a"); got != id {
		t.Fatalf("NodeID = %s, want %s", got, id)
	}
	long := strings.Repeat("t", 300)
	for name, c := range map[string]struct {
		node   Node
		format string
		want   string
	}{
		"root":        {node: Node{ID: NodeID("wf", "wf"), Name: "wf", TemplateName: "main"}, want: "wf"},
		"template":    {node: Node{ID: id, Name: "a", TemplateName: "say"}, want: "wf-say-3826002220"},
		"templateRef": {node: Node{ID: id, Name: "a", TemplateRef: &TemplateRef{Name: "lib", Template: "say"}}, want: "wf-say-3826002220"},
		"inline":      {node: Node{ID: id, Name: "a"}, want: id},
		"format v1":   {node: Node{ID: id, Name: "a", TemplateName: "say"}, format: "v1", want: id},
		"long":        {node: Node{ID: id, Name: "a", TemplateName: long}, want: "wf-" + long[:239] + "-3826002220"},
	} {
		wf := Workflow{ObjectMeta: metav1.ObjectMeta{Name: "wf", Annotations: map[string]string{AnnotationPodNameFormat: c.format}}}
		if got := wf.PodName(&c.node); got != c.want {
			t.Errorf("%s: PodName = %s, want %s", name, got, c.want)
		}
	}
}

func TestTextTakesAnyScalar(t *testing.T) {
	for source, want := range map[string]Text{
		`"a\nb"`: "a\nb", `true`: "true", `false`: "false", `9007199254740993`: "9007199254740993", `1.50`: "1.50", `1e-7`: "0.0000001",
	} {
		var got Text
		if err := json.Unmarshal([]byte(source), &got); err != nil || got != want {
			t.Errorf("%s = %q, %v; want %q", source, got, err, want)
		}
	}
	for _, source := range []string{`{}`, `[1]`} {
		if err := json.Unmarshal([]byte(source), new(Text)); err == nil {
			t.Errorf("%s was taken for text", source)
		}
	}
}
