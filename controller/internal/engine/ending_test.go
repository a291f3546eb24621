package engine_test

import (
	"strconv"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
)

func TestTheEndingTellsTheTTL(t *testing.T) {
	const all = "\nttlStrategy: {secondsAfterSuccess: 1, secondsAfterFailure: 2, secondsAfterCompletion: 3}"
	for text, want := range map[string]string{
		"steps: [[{name: a, template: ok}]]" + all:                                                           "1",
		"steps: [[{name: a, template: fail}]]" + all:                                                         "2",
		"steps: [[{name: a, template: ok}]]\nttlStrategy: {secondsAfterCompletion: 0}":                       "0",
		"steps: [[{name: a, template: fail}]]\nttlStrategy: {secondsAfterCompletion: 3}":                     "3",
		"steps: [[{name: a, template: ok}]]":                                                                 "never",
		"steps: [[{name: a, template: fail}]]":                                                               "9",
		"steps: [[{name: a, template: undefined}]]":                                                          "9",
		"main: {suspend: {}, memoize: {key: '!', cache: {}}}\nttlStrategy: {secondsAfterFailure: 2} # Error": "never",
	} {
		w := start(t, text)
		if want == "9" {
			w.cfg.WorkflowDefaults = []byte(`{"spec":{"ttlStrategy":{"secondsAfterFailure":9}}}`)
		}
		wf := w.settle().wf()
		ending, got := api.EndingOf(&wf.ObjectMeta), "never"
		if ending.TTL != nil {
			got = strconv.Itoa(int(*ending.TTL))
		}
		if got != want || !ending.At.Equal(wf.Status.FinishedAt.Time) || ending.Generation != wf.Generation+1 {
			t.Errorf("%s: the ending is %s, want a TTL of %s", text, ending, want)
		}
	}
}

func TestOnlySelectedWorkflowsAwaitTheArchive(t *testing.T) {
	for template, want := range map[string]string{"ok": "", "fail": api.ArchivePending} {
		w := start(t, "steps: [[{name: a, template: "+template+"}]]")
		var err error
		w.cfg, _, err = config.Parse(map[string]string{"persistence": `{archive: true, archiveLabelSelector: {matchLabels: {workflows.argoproj.io/phase: Failed}},
			mysql: {tableName: t, userNameSecret: {name: s}, passwordSecret: {name: s}}}`}, w.cfg.Settings)
		if err != nil {
			t.Fatal(err)
		}
		if got := w.settle().wf().Labels[api.LabelArchiving]; got != want {
			t.Errorf("%s: the label is %q, want %q", template, got, want)
		}
	}
}
