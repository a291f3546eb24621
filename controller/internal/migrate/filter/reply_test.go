package filter

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/store"
)

var notHidden = keepIf(func(o *store.Object) bool { return o.Name != "hidden" })

const sampleList = `{"kind":"List","items":[{"metadata":{"name":"hidden"}},{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}],"metadata":{}}`

func TestAListThatIsCutShortNeverSeemsWhole(t *testing.T) {
	for end := range len(sampleList) + 1 {
		var out bytes.Buffer
		err := editList(&out, json.NewDecoder(strings.NewReader(sampleList[:end])), notHidden)
		if whole := end == len(sampleList); whole != (err == nil) || whole != json.Valid(out.Bytes()) {
			t.Errorf("%s gave %s, %v", sampleList[:end], &out, err)
		}
	}
}

func FuzzEditList(f *testing.F) {
	f.Add([]byte(sampleList))
	f.Add([]byte(`{"items":null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var out bytes.Buffer
		if editList(&out, json.NewDecoder(bytes.NewReader(text)), notHidden) != nil {
			return
		}
		var list map[string]json.RawMessage
		var items []*store.Object
		if err := json.Unmarshal(out.Bytes(), &list); err != nil {
			t.Fatalf("%s: %v", &out, err)
		}
		_ = json.Unmarshal(list["items"], &items) // There may be none.
		for _, item := range items {
			if item != nil && item.Name == "hidden" {
				t.Fatalf("%s", &out)
			}
		}
	})
}
