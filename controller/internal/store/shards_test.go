package store

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAShardsSelectorIsItsRangeOfHashes(t *testing.T) {
	for _, c := range []struct {
		shard, count int
		from, to     string
	}{
		{0, 1, "0000000000000000", "10000000000000000"},
		{5, 16, "5000000000000000", "6000000000000000"},
		{63, 64, "fc00000000000000", "10000000000000000"},
	} {
		if got := ShardSelector(c.shard, c.count); got != "shardRange(object.metadata.uid, '0x"+c.from+"', '0x"+c.to+"')" {
			t.Errorf("shard %d of %d: %s", c.shard, c.count, got)
		}
	}
}

func ours(uid string) bool { return uid == "ours" }

func TestOnlyEventsThatAreSurelyAnothersAreLeftOut(t *testing.T) {
	long := strings.Repeat("x", 3*eventBuffer)
	var stream, want strings.Builder
	for _, c := range []struct {
		line string
		kept bool
	}{
		{`{"type":"ADDED","object":{"metadata":{"uid":"theirs"}}}`, false},
		{`{"type":"ADDED","object":{"metadata":{"uid":"ours"}}}`, true},
		{`{"type":"DELETED","object":{"metadata":{"ownerReferences":[{"uid":"theirs"}],"uid":"ours"}}}`, true},
		{`{"type":"MODIFIED","object":{"metadata":{"annotations":{"a":"` + long + `"},"uid":"theirs"}}}`, false},
		{`{"type":"MODIFIED","object":{"metadata":{"annotations":{"a":"` + long + `"},"uid":"ours"}}}`, true},
		{`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}`, true},
		{`{"type":"ERROR","object":{"details":{"uid":"theirs"}}}`, true},
		{`{"type":"ADDED","object":{"metadata":{"uid": "spaced"}}}`, true},
	} {
		stream.WriteString(c.line + "\n")
		if c.kept {
			want.WriteString(c.line + "\n")
		}
	}
	// The decoder must learn that the stream was cut.
	const cut = `{"type":"ADDED","object":{"metadata":{"ownerReferences":[{"uid":"theirs"}]`
	got, err := io.ReadAll(newEventFilter(io.NopCloser(iotest.HalfReader(strings.NewReader(stream.String()+cut))), ours))
	if err != nil || string(got) != want.String()+cut {
		t.Errorf("error %v, with:\n%s", err, strings.ReplaceAll(string(got), long, "..."))
	}
}

func FuzzNoTenantCanHideAWorkflowFromItsOwner(f *testing.F) {
	f.Add("uid", "theirs")
	f.Add(`"uid`, `","uid":"`)
	f.Add("a\n", "\n"+`{"type":"ADDED","uid":"theirs"}`+"\n")
	f.Fuzz(func(t *testing.T, key, value string) {
		planted, _ := json.Marshal(map[string]string{key: value})
		line := `{"type":"ADDED","object":{"metadata":{"annotations":` + string(planted) + `,"uid":"ours"},"spec":` + string(planted) + "}}\n"
		if got, err := io.ReadAll(newEventFilter(io.NopCloser(strings.NewReader(line)), ours)); err != nil || string(got) != line {
			t.Errorf("%q became %q, with error %v", line, got, err)
		}
	})
}
