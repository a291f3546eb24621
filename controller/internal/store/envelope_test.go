package store

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// deepest is an object that is nested as deep as the API server allows.
var deepest = `{"metadata":{"name":"deep"},"spec":` + strings.Repeat("[", 9999) + strings.Repeat("]", 9999) + "}"

const shallow = `{"metadata":{"name":"shallow"}}`

func TestAListHoldsTheDeepestObject(t *testing.T) {
	text := `{"kind":"List","items":[` + deepest + "," + shallow + `],"metadata":{"resourceVersion":"7","continue":"c"}}`
	list, err := decodeList([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if list.ResourceVersion != "7" || list.Continue != "c" || len(list.Items) != 2 || string(list.Items[0].JSON) != deepest || list.Items[1].Name != "shallow" {
		t.Errorf("got %+v, with %d items", list.ListMeta, len(list.Items))
	}
}

func TestAListThatIsCutShortIsAnError(t *testing.T) {
	const text = `{"metadata":{"resourceVersion":"7"},"items":[` + shallow + "," + shallow + "]}"
	for length := range len(text) {
		if _, err := decodeList([]byte(text[:length])); err == nil {
			t.Errorf("%s was taken for a list", text[:length])
		}
	}
}

func TestAWatchGoesOnPastTheDeepestObject(t *testing.T) {
	events := jsonEvents(io.NopCloser(strings.NewReader(`{"type":"ADDED","object":` + deepest + "}\n" +
		`{"object":` + shallow + `,"new":[],"type":"DELETED"}` + "\n" + `{"type":"ERROR","object":{"code":410}}` + "\n")))
	for _, want := range [][2]string{{"ADDED", "deep"}, {"DELETED", "shallow"}} {
		kind, object, err := events.Decode()
		if err != nil || string(kind) != want[0] || object.(*Object).Name != want[1] {
			t.Fatalf("got %s and %v, want %v", kind, err, want)
		}
	}
	if kind, status, err := events.Decode(); err != nil || kind != watch.Error || status.(*metav1.Status).Code != 410 {
		t.Errorf("got %s, %v and %v, want the server's error", kind, status, err)
	}
	if _, _, err := events.Decode(); !errors.Is(err, io.EOF) {
		t.Errorf("the end gave %v", err)
	}
}

func FuzzDecodeList(f *testing.F) {
	f.Add(`{"items":null,"metadata":{}}`)
	f.Add(`{"items":[` + shallow + `,null],"other":{"items":[1]}}`)
	f.Add(`{"items":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		list, err := decodeList([]byte(text))
		if err != nil {
			return
		}
		for _, o := range list.Items {
			if o.JSON != nil && (!json.Valid(o.JSON) || !strings.Contains(text, string(o.JSON))) {
				t.Errorf("%s is no value of %s", o.JSON, text)
			}
		}
	})
}
