package bench

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/manifest"
)

func TestEveryScenariosDefaultsPass(t *testing.T) {
	for _, s := range scenarios {
		o, _ := Defaults(s.name)
		if err := o.Check(); (err != nil) != (s.name == FileScenario) {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

func TestRowsAndWhatTheyAreComparedWith(t *testing.T) {
	for _, c := range []struct {
		scenario     string
		change       func(*Options)
		rows, ratios []string
	}{
		{"burst", func(*Options) {}, []string{"floor", "oarlock"}, nil},
		{"cron", func(*Options) {}, []string{"floor", "oarlock"}, []string{"oarlock / floor"}},
		{"scale-out", func(o *Options) { o.APIServers = []string{"real", "model"} },
			[]string{"oarlock replicas=1", "oarlock replicas=4", "oarlock model replicas=1", "oarlock model replicas=4"},
			[]string{
				"oarlock replicas=4 / oarlock replicas=1", "oarlock model replicas=1 / oarlock replicas=1",
				"oarlock model replicas=4 / oarlock replicas=4", "oarlock model replicas=4 / oarlock model replicas=1",
			}},
		{"bystander", func(*Options) {}, []string{"oarlock", "oarlock beside locks"}, []string{"oarlock beside locks / oarlock"}},
		{"burst", func(o *Options) { o.Traced = true }, []string{"floor", "oarlock", "oarlock traced"}, []string{"oarlock traced / oarlock"}},
		{"failover", func(o *Options) { o.Peer = "argo" },
			[]string{"oarlock", "peer-default", "peer-tuned"}, []string{"oarlock / peer-default", "oarlock / peer-tuned"}},
		{"fanout", func(o *Options) { o.Steps, o.Rows = []int{1, 4}, []string{"peer-tuned", "oarlock"} },
			[]string{"oarlock steps=1", "peer-tuned steps=1", "oarlock steps=4", "peer-tuned steps=4"},
			[]string{"oarlock steps=1 / peer-tuned steps=1", "oarlock steps=4 / oarlock steps=1", "oarlock steps=4 / peer-tuned steps=4"}},
		{"scale-out", func(o *Options) { o.Shards = []int{4, 16} },
			[]string{"oarlock shards=4 replicas=1", "oarlock shards=4 replicas=4", "oarlock shards=16 replicas=1", "oarlock shards=16 replicas=4"},
			[]string{
				"oarlock shards=4 replicas=4 / oarlock shards=4 replicas=1", "oarlock shards=16 replicas=1 / oarlock shards=4 replicas=1",
				"oarlock shards=16 replicas=4 / oarlock shards=4 replicas=4", "oarlock shards=16 replicas=4 / oarlock shards=16 replicas=1",
			}},
	} {
		s, _ := find(c.scenario)
		o, _ := Defaults(c.scenario)
		c.change(&o)
		var names, compared []string
		for _, row := range o.rows(s) {
			names = append(names, row.Name)
		}
		for _, ratio := range ratios(o.rows(s)) {
			compared = append(compared, ratio.Row+" / "+ratio.Against)
		}
		if diff := cmp.Diff(c.rows, names) + cmp.Diff(c.ratios, compared); diff != "" {
			t.Errorf("%s: %s", c.scenario, diff)
		}
	}
}

func TestCleanUpIsAwaitedForAsLongAsItIsPutOff(t *testing.T) {
	for text, want := range map[string]time.Duration{
		`{"data":{}}`: 0,
		`{"spec":{"podGC":{"strategy":"OnPodSuccess"}}}`:   5 * time.Second,
		`{"spec":{"podGC":{"deleteDelayDuration":"30s"}}}`: 30 * time.Second,
	} {
		if got := linger([]manifest.Document{{JSON: []byte(text)}}); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}
