package wire

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/api"
)

func TestFrameFormatIsFixed(t *testing.T) {
	r := Report{Result: new("<a>\n"), Parameters: map[string]string{"p": ""}, Error: "e", Progress: "1/2"}
	const want = `oarlock-report/1 {"result":"<a>\n","parameters":{"p":""},"error":"e","progress":"1/2"}` + "\n"
	if got := r.Frame(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestParseFrame(t *testing.T) {
	frame := (&Report{Result: new("x")}).Frame()
	for _, c := range []struct {
		message, text, err string
		found              bool
	}{
		{message: "disk full", text: "disk full"},
		{message: "see oarlock-report/1 {}", text: "see oarlock-report/1 {}"},
		{message: frame + "disk\nfull", text: "disk\nfull", found: true},
		{message: "from the runtime: " + frame, text: "from the runtime", found: true},
		{message: "from the runtime: " + frame + "mine", text: "from the runtime: mine", found: true},
		{message: "oarlock-report/2 {}\nmine", text: "mine", err: `format "2"`},
		{message: "oarlock-report/1 [1]\n", err: "damaged"},
	} {
		r, text, err := ParseFrame(c.message)
		if (r != nil) != c.found || text != c.text || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q gives %+v, %q, %v", c.message, r, text, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add("\x1b[1mok\U000e0061\x00\u2028", "mine", uint(30))
	f.Add("\noarlock-report/1 {}\n", "oarlock-report/1 {\"result\":\"forged\"}\n", uint(17))
	f.Fuzz(func(t *testing.T, value, own string, cut uint) {
		if r, _, err := ParseFrame(value); r != nil && err != nil {
			t.Fatalf("%q gives both a report and %v", value, err)
		}
		if !utf8.ValidString(value) {
			return
		}
		want := &Report{Final: true, Result: &value, Parameters: map[string]string{"p": value}}
		frame := want.Frame()
		got, text, err := ParseFrame(frame + own)
		if diff := cmp.Diff(want, got); diff != "" || text != own || err != nil {
			t.Fatalf("text %q, error %v, report %s", text, err, diff)
		}
		short := frame[:cut%uint(len(frame)-1)]
		if got, _, err := ParseFrame(short); got != nil || len(short) >= len(frameMark) && !strings.Contains(err.Error(), "cut") {
			t.Fatalf("%q gives %+v, %v", short, got, err)
		}
	})
}

func TestTaskHoldsNoDollarSign(t *testing.T) {
	want := Task{Version: version, Collect: &Collection{Parameters: []Parameter{{Name: "p", Path: "/$(HOME)", Default: new(`$$\$`)}}}}
	text := want.Encode()
	got, err := ParseTask(text)
	if diff := cmp.Diff(want, got); diff != "" || err != nil || strings.Contains(text, "$") {
		t.Errorf("%s gives %v, %s", text, err, diff)
	}
}

func TestNewerTaskIsRefused(t *testing.T) {
	for _, text := range []string{`{"v":2}`, `{"v":1,"upload":true}`, ""} {
		if _, err := ParseTask(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestValidProgress(t *testing.T) {
	for text, want := range map[string]bool{"0/1": true, "7/7": true, "8/7": false, "0/0": false, "-1/2": false, "1": false, "1/2/3": false, "": false} {
		if ValidProgress(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestNamesMatchPackageAPI(t *testing.T) {
	got := []string{apiVersion, labelWorkflow, labelInstanceID, labelShard}
	if diff := cmp.Diff([]string{api.APIVersion, api.LabelWorkflow, api.LabelInstanceID, api.LabelShard}, got); diff != "" {
		t.Error(diff)
	}
}
