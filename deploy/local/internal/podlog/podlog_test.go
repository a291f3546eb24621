package podlog

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// ticking returns a clock that is a second later at each reading.
func ticking() func() time.Time {
	var seconds int64
	return func() time.Time {
		seconds++
		return time.Unix(seconds, 0)
	}
}

func recorded(t *testing.T, text string) *Log {
	log := New(filepath.Join(t.TempDir(), "log"))
	if err := log.Record(strings.NewReader(text), ticking()); err != nil {
		t.Fatal(err)
	}
	return log
}

func read(t *testing.T, log *Log, options Options) string {
	var out strings.Builder
	if err := log.Copy(t.Context(), &out, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAnyOutputComesBackUnchanged(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r\n", "\x00\xff", " P ", "a", strings.Repeat("b", maxRecordBytes-1)})
	text := rapid.SliceOfN(pieces, 0, 12)
	for seed := range 100 {
		want := strings.Join(text.Example(seed), "")
		if got := read(t, recorded(t, want), Options{Follow: true}); got != want {
			t.Fatalf("seed %d: got %.80q, want %.80q", seed, got, want)
		}
	}
}

func TestOptionsSelect(t *testing.T) {
	long := strings.Repeat("x", maxRecordBytes+1) + "\n"
	log := recorded(t, long+"b\nc\n")
	for name, test := range map[string]struct {
		options Options
		want    string
	}{
		"no lines":            {Options{TailLines: new(int64(0))}, ""},
		"last lines":          {Options{TailLines: new(int64(2))}, "b\nc\n"},
		"more than there are": {Options{TailLines: new(int64(9))}, long + "b\nc\n"},
		"since":               {Options{Since: time.Unix(4, 0)}, "c\n"},
		"a stamp for each line": {
			Options{Timestamps: true},
			"1970-01-01T00:00:01.000000000Z " + long + "1970-01-01T00:00:03.000000000Z b\n1970-01-01T00:00:04.000000000Z c\n",
		},
	} {
		if got := read(t, log, test.options); got != test.want {
			t.Errorf("%s: got %.80q, want %.80q", name, got, test.want)
		}
	}
}

func TestFollowerOutlastsAFreshStart(t *testing.T) {
	log := New(filepath.Join(t.TempDir(), "log"))
	log.limit = 1
	output, container := io.Pipe()
	followed, follower := io.Pipe()
	go func() { output.CloseWithError(log.Record(output, ticking())) }()
	go func() { follower.CloseWithError(log.Copy(t.Context(), follower, Options{Follow: true})) }()
	for want := range 3 {
		fmt.Fprintln(container, want)
		var got int
		if _, err := fmt.Fscanln(followed, &got); err != nil || got != want {
			t.Fatalf("got %d, %v; want %d", got, err, want)
		}
	}
	container.Close()
	if rest, err := io.ReadAll(followed); err != nil || len(rest) > 0 {
		t.Errorf("at the end got %q, %v", rest, err)
	}
	if got := read(t, log, Options{}); got != "2\n" {
		t.Errorf("the log keeps %q, want only the last line", got)
	}
}
