package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

func object(t testing.TB, text string) *Object {
	t.Helper()
	o := &Object{}
	if err := json.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func encode(t testing.TB, d *Document) Encoding {
	t.Helper()
	encoding, err := d.Encode()
	if err != nil || !json.Valid(encoding.JSON) {
		t.Fatalf("Encode = %.200s, %v", encoding.JSON, err)
	}
	return encoding
}

func TestAWriteKeepsWhatIsNotOurs(t *testing.T) {
	kept := []string{
		`"spec":{"future":[9007199254740993,"<a>"]}`,
		`"extra":{"top":1}`,
		`"laterField":{"a":true}`,
		`"done":{"id":"done","name":"done","type":"Pod","phase":"Succeeded","memoizationStatus":{"hit":true}}`,
		`"labels":{"pipeline/runid":"7"}`,
	}
	d := Decode(object(t, fmt.Sprintf(`{"metadata":{"name":"w","resourceVersion":"4",%s},%s,%s,
		"status":{"phase":"Running","message":"old",%s,"nodes":{%s,"open":{"id":"open","phase":"Pending"}}}}`,
		kept[4], kept[0], kept[1], kept[2], kept[3])))
	if d.Damage != nil {
		t.Fatal(d.Damage)
	}
	d.Workflow.Status.Message = ""
	d.Workflow.Status.Nodes["open"] = &api.Node{ID: "open", Phase: api.Failed}

	text := string(encode(t, d).JSON)
	for _, want := range append(kept, `"resourceVersion":"4"`, `"phase":"Failed"`, `"managedFields":[{}]`) {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing from %s", want, text)
		}
	}
	for _, stale := range []string{`"old"`, `"Pending"`} {
		if strings.Contains(text, stale) {
			t.Errorf("%s is still in %s", stale, text)
		}
	}
}

// Clients that read the object as a dictionary, as Metaflow does, tell an unfinished run by this null.
func TestFinishedAtIsNullUntilTheEnd(t *testing.T) {
	d := Decode(object(t, `{"metadata":{},"status":{"phase":"Running"}}`))
	d.Workflow.Status.Nodes["a"] = &api.Node{ID: "a", Phase: api.Running}
	if text := string(encode(t, d).JSON); strings.Count(text, `"finishedAt":null`) != 2 {
		t.Errorf("want a null finishedAt in the status and in the node of %s", text)
	}

	d = Decode(object(t, `{"metadata":{},"status":{"phase":"Failed","finishedAt":"2030-01-02T03:04:05Z"}}`))
	if text := string(encode(t, d).JSON); !strings.Contains(text, `"finishedAt":"2030-01-02T03:04:05Z"`) {
		t.Errorf("the time is missing from %s", text)
	}
}

func TestADamagedStatusIsNamedAndKept(t *testing.T) {
	for field, status := range map[string]string{
		"status.nodes":                  `"nodes":[1]`,
		"status.nodes.a":                `"a":{"children":7}`,
		"status.startedAt":              `"startedAt":"yesterday"`,
		"status.compressedNodes":        `"compressedNodes":"AAAA"`,
		"status.persistentVolumeClaims": `"persistentVolumeClaims":[{"emptyDir":{"sizeLimit":"1e-999999999"}}]`,
	} {
		content := status
		if field == "status.nodes.a" {
			content = `"nodes":{` + status + `}`
		}
		d := Decode(object(t, `{"metadata":{},"status":{"phase":"Running",`+content+`}}`))
		if d.Damage == nil || !strings.HasPrefix(d.Damage.Error(), field+": ") || d.Workflow.Status.Phase != api.Running {
			t.Errorf("%s: damage %v, phase %q", field, d.Damage, d.Workflow.Status.Phase)
		}
		if text := string(encode(t, d).JSON); !strings.Contains(text, status) {
			t.Errorf("%s was lost from %s", status, text)
		}
	}
}

func withNodes(t testing.TB, n int, message func(i int) string) *Document {
	d := Decode(object(t, `{"metadata":{"name":"w"}}`))
	for i := range n {
		id := fmt.Sprint("w-", i)
		d.Workflow.Status.Nodes[id] = &api.Node{ID: id, Name: id, Type: api.TypePod, Message: message(i)}
	}
	return d
}

func TestLargeWorkflowsAreCompressedAndReadBack(t *testing.T) {
	message := func(i int) string { return strings.Repeat("x", 500) + fmt.Sprint(i) }
	if small := encode(t, withNodes(t, 1500, message)); strings.Contains(string(small.JSON), "compressedNodes") {
		t.Errorf("a workflow of %d bytes was compressed", small.Size)
	}
	large := encode(t, withNodes(t, 3000, message))
	if large.Oversize() != nil || large.Size <= maxWorkflowSize || strings.Contains(string(large.JSON), `"nodes"`) {
		t.Fatalf("%d bytes became %d: %v", large.Size, len(large.JSON), large.Oversize())
	}
	d := Decode(object(t, string(large.JSON)))
	if status := d.Workflow.Status; d.Damage != nil || len(status.Nodes) != 3000 || status.Nodes["w-7"].Message != message(7) || status.CompressedNodes != "" {
		t.Errorf("read back %d nodes, damage %v", len(status.Nodes), d.Damage)
	}
}

func TestWhatCannotBeCompressedIsOversize(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	err := encode(t, withNodes(t, 2000, func(int) string {
		noise := make([]byte, 600)
		_, _ = random.Read(noise)
		return fmt.Sprintf("%x", noise)
	})).Oversize()
	if err == nil || !strings.HasPrefix(err.Error(), "workflow is longer than maximum allowed size.") {
		t.Errorf("Oversize = %v", err)
	}
}

func FuzzAnyStatusCanBeWrittenBack(f *testing.F) {
	for _, seed := range []string{`{}`, `7`, `null`, `{"nodes":{"a":null,"\u0000":{}}}`, `{"compressedNodes":3,"phase":[]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, status string) {
		if !json.Valid([]byte(status)) {
			t.Skip()
		}
		d := Decode(object(t, `{"metadata":{"name":"w"},"status":`+status+`}`))
		d.Workflow.Status.Phase = api.Error
		if got := Decode(object(t, string(encode(t, d).JSON))).Workflow.Status.Phase; got != api.Error {
			t.Errorf("phase read back as %q", got)
		}
	})
}
