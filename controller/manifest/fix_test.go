package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const (
	workflowHead = head + "kind: Workflow\nspec:\n"
	cronHead     = head + "kind: CronWorkflow\nspec:\n"
)

// fixCases hold the text before and after.
var fixCases = map[string][2]string{
	"schedule": {
		cronHead + "  # When.\n  schedule: 0 0,12 * * *  # Twice.\n  suspend: true\n",
		cronHead + "  # When.\n  schedules:\n    - 0 0,12 * * *  # Twice.\n  suspend: true\n",
	},
	"quotes, and no final line break": {
		cronHead + `  "schedule" : '@daily'`,
		cronHead + "  \"schedules\" :\n    - '@daily'",
	},
	"folded": {
		cronHead + "  schedule: >-\n    0 0\n    * * *\n",
		cronHead + "  schedules:\n    - >-\n      0 0\n      * * *\n",
	},
	"a schedule takes an empty list's place": {
		cronHead + "  schedules: [] # Old.\n  schedule: '@daily'\n",
		cronHead + "  # Old.\n  schedules:\n    - '@daily'\n",
	},
	"an empty schedule does not": {
		cronHead + "  schedule: ''\n  schedules: ['@hourly']\n",
		cronHead + "  schedules: ['@hourly']\n",
	},
	"locks, indented as the file's lists are": {
		workflowHead + "  synchronization:\n    mutex: # One.\n      name: a\n\n      # Whose.\n      namespace: b\n    semaphore: {database: {key: k}}\n  templates:\n    - name: t\n",
		workflowHead + "  synchronization:\n    mutexes: # One.\n      - name: a\n\n        # Whose.\n        namespace: b\n    semaphores: [{database: {key: k}}]\n  templates:\n    - name: t\n",
	},
	"an inline template, and lists that are not indented": {
		cronHead + "  workflowSpec:\n    templates:\n    - steps:\n      - - inline:\n            synchronization:\n              mutex:\n                name: a\n",
		cronHead + "  workflowSpec:\n    templates:\n    - steps:\n      - - inline:\n            synchronization:\n              mutexes:\n              - name: a\n",
	},
	"a lock joins the list": {
		workflowHead + "  synchronization:\n    mutexes:\n    # B.\n    - name: b\n    mutex: # A.\n        name: a # Name.\n        namespace: x",
		workflowHead + "  synchronization:\n    mutexes:\n    - name: a # Name.\n      namespace: x\n    # B.\n    - name: b\n    # A.\n",
	},
	"a lock joins a list in flow style": {
		workflowHead + "  synchronization:\n    mutex:\n      name: 'a' # A.\n    mutexes: [{name: b}]\n",
		workflowHead + "  synchronization:\n    # A.\n    mutexes: [{name: 'a'}, {name: b}]\n",
	},
	"a lock that is listed already": {
		workflowHead + "  synchronization: {mutexes: [{name: a}], mutex: {name: a}}\n",
		workflowHead + "  synchronization: {mutexes: [{name: a}]}\n",
	},
	"anchors": {
		"x: &s\n  mutex: &m\n    name: a\n" + workflowHead + "  synchronization: *s\n  templates:\n  - synchronization: {<<: *s}\n  - synchronization:\n      mutex: *m\n",
		"x: &s\n  mutexes:\n  - &m\n    name: a\n" + workflowHead + "  synchronization: *s\n  templates:\n  - synchronization: {<<: *s}\n  - synchronization:\n      mutexes:\n      - *m\n",
	},
	"a cache's key": {
		workflowHead + "  templates: [{memoize: {key: k, cache: {configMap: {name: c, key: k, optional: true}}}}]\n",
		workflowHead + "  templates: [{memoize: {key: k, cache: {configMap: {name: c}}}}]\n",
	},
	"JSON": {
		"{\"kind\": \"CronWorkflow\", \"é\": \"\u2028\", \"spec\": {\n\t\"schedule\": \"0 0,1 * * *\",\n\t\"workflowSpec\": {\"synchronization\": {\n\t\t\"mutex\": {\"name\": \"a\\\"]\"},\n\t\t\"mutexes\": [\n\t\t\t{\"name\": \"b\"}\n\t\t]}}}}",
		"{\"kind\": \"CronWorkflow\", \"é\": \"\u2028\", \"spec\": {\n\t\"schedules\": [\"0 0,1 * * *\"],\n\t\"workflowSpec\": {\"synchronization\": {\n\t\t\"mutexes\": [\n\t\t\t{\"name\": \"a\\\"]\"},\n\t\t\t{\"name\": \"b\"}\n\t\t]}}}}",
	},
	"other documents and look-alikes": {
		"kind: CronJob\nspec:\n  schedule: x\n---\nkind: List\nitems:\n- kind: Workflow\n  spec: {podPriority: 1, nodeSelector: {mutex: a}, synchronization: {mutex: {name: a}}}\n",
		"kind: CronJob\nspec:\n  schedule: x\n---\nkind: List\nitems:\n- kind: Workflow\n  spec: {podPriority: 1, nodeSelector: {mutex: a}, synchronization: {mutexes: [{name: a}]}}\n",
	},
}

func TestFix(t *testing.T) {
	savedAs := map[string]func(string) string{
		"LF":   func(text string) string { return text },
		"CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":  func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	}
	for name, c := range fixCases {
		for form, save := range savedAs {
			fixed, problems := Fix("f", strings.NewReader(save(c[0])))
			if len(problems) > 0 || len(fixed.Changes) == 0 || string(fixed.Content) != save(c[1]) {
				t.Errorf("%s, with %s: %v\n%s", name, form, problems, fixed.Content)
				break
			}
			wantNothingToFix(t, fixed.Content)
		}
	}
}

func wantNothingToFix(t *testing.T, content []byte) {
	t.Helper()
	if again, problems := Fix("f", bytes.NewReader(content)); len(problems)+len(again.Changes) > 0 || !bytes.Equal(again.Content, content) {
		t.Errorf("a second Fix gives %v, %v for:\n%s", again.Changes, problems, content)
	}
}

func TestFixRefusesWhatWouldChangeTheMeaning(t *testing.T) {
	const refused = ": the file was not fixed, so rewrite this by hand: "
	for spec, want := range map[string]string{
		"synchronization: &s {mutex: {name: a}}\n  templates: [{steps: [[{withItems: [*s]}]]}]": "f:4:24: spec.synchronization.mutex" + refused + "the file would change its meaning",
		"synchronization: {mutex: {name: a}, mutex: {name: b}}":                                 "f:4:39: spec.synchronization.mutex" + refused + "the file would change its meaning",
		"synchronization: {<<: {mutexes: [{name: a}]}, mutex: {name: b}}":                       "f:4:49: spec.synchronization.mutex" + refused + "a merge key",
		"synchronization: {mutex: {name: b}, mutexes: &l [{name: a}]}":                          "f:4:21: spec.synchronization.mutex" + refused + "mutexes has an anchor",
		"synchronization: {mutex: {name: b}, mutexes: {name: a}}":                               "f:4:21: spec.synchronization.mutex" + refused + "mutexes is not a list",
		"templateDefaults: {synchronization: {mutex: {name: a}}}\n  templates: [{synchronization: {mutexes: [{name: b}]}}]": "f:4:40: spec.templateDefaults.synchronization.mutex" +
			refused + "spec.templates[0].synchronization is merged with",
	} {
		text := workflowHead + "  " + spec
		fixed, problems := Fix("f", strings.NewReader(text))
		if wantProblems(t, problems, want); len(fixed.Changes) > 0 || string(fixed.Content) != text {
			t.Errorf("%s became:\n%s", spec, fixed.Content)
		}
	}
}

func TestFixDropsNoScheduleThatSomeArgoFollows(t *testing.T) {
	for _, list := range []string{"['@hourly']", "['@daily', '@hourly']"} {
		text := cronHead + "  schedule: '@daily'\n  schedules: " + list
		fixed, problems := Fix("f", strings.NewReader(text))
		if len(problems) != 1 || !strings.Contains(problems[0].Cause, "it differs from schedules") || string(fixed.Content) != text {
			t.Errorf("beside %s: %v\n%s", list, problems, fixed.Content)
		}
	}
}

func TestOldFormsAreWarnedOfForArgo4(t *testing.T) {
	docs := read(t, "f", head+`kind: CronWorkflow
metadata: {name: c}
spec:
  schedule: '@daily'
  workflowSpec:
    entrypoint: a
    podPriority: 1
    podPriorityClassName: p
    synchronization: &s {mutex: {name: m}}
    templates: [{name: a, suspend: {}, synchronization: *s}]`)
	wantProblems(t, Lint(docs, Options{}),
		"f:5:3: warning: spec.schedule: Argo 4 has dropped schedule, though Oarlock honours it; lint --fix rewrites it as schedules",
		"f:8:5: warning: spec.workflowSpec.podPriority: Argo 4 has dropped podPriority",
		"f:10:26: warning: spec.workflowSpec.synchronization.mutex: Argo 4 has dropped mutex")
	wantProblems(t, Lint(docs, Options{ArgoVersion: "3.7"}))
	wantProblems(t, Lint(docs, Options{Stored: true}))
}

// styledWriter writes a value as YAML, in styles and with comments that it chooses at random.
type styledWriter struct {
	*rand.Rand
	comments int
}

func (w *styledWriter) endLine(indent int) string {
	text := ""
	for _, start := range []string{" ", "\n" + strings.Repeat(" ", w.IntN(indent+4))} {
		if w.IntN(6) == 0 {
			w.comments++
			text += fmt.Sprintf("%s# note %d: it's [odd], {too}", start, w.comments)
		}
	}
	return text + strings.Repeat("\n", 1+w.IntN(8)/7)
}

func (w *styledWriter) word(text string) string {
	quote := []string{"", "'", `"`}[w.IntN(3)]
	if strings.ContainsAny(text, ",#]") {
		quote = `"`
	}
	return quote + text + quote
}

func (w *styledWriter) keys(mapping tree) []string {
	keys := slices.Sorted(maps.Keys(mapping))
	w.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

func (w *styledWriter) flow(value any, indent int) string {
	gap := func() string {
		if w.IntN(4) == 0 {
			return w.endLine(indent) + strings.Repeat(" ", indent+1)
		}
		return " "
	}
	var parts []string
	switch value := value.(type) {
	case tree:
		for _, key := range w.keys(value) {
			parts = append(parts, gap()+w.word(key)+": "+w.flow(value[key], indent))
		}
		return "{" + strings.Join(parts, ",") + gap() + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, gap()+w.flow(item, indent))
		}
		return "[" + strings.Join(parts, ",") + gap() + "]"
	}
	return w.word(value.(string))
}

// block writes what follows a key or a dash that has the given indentation.
func (w *styledWriter) block(value any, indent int) string {
	mapping, _ := value.(tree)
	list, _ := value.([]any)
	if len(mapping)+len(list) == 0 || w.IntN(6) == 0 {
		return " " + w.flow(value, indent) + w.endLine(indent)
	}
	text, inner := w.endLine(indent), indent+1+w.IntN(4)
	for _, key := range w.keys(mapping) {
		text += strings.Repeat(" ", inner) + w.word(key) + ":" + w.block(mapping[key], inner)
	}
	inner-- // A list may stand directly under its key.
	for _, item := range list {
		text += strings.Repeat(" ", inner) + "-" + w.block(item, inner)
	}
	return text
}

// randomLocks returns a synchronization, and the same with lists alone.
func randomLocks(r *rand.Rand) (old, modern tree) {
	old, modern = tree{}, tree{}
	for _, field := range lockFields {
		single := tree{"name": "a, #b]", "namespace": "c"}
		list := []any{tree{"name": "d"}, tree{"name": "e"}, single}[:r.IntN(4)]
		hasList := r.IntN(2) == 0
		if hasList {
			old[field.list], modern[field.list] = list, list
		}
		if r.IntN(4) == 0 {
			continue
		}
		switch old[field.name] = single; {
		case !hasList:
			modern[field.list] = []any{single}
		case len(list) < 3:
			modern[field.list] = append([]any{single}, list...)
		}
	}
	return old, modern
}

func TestFixKeepsMeaningAndCommentsInAnyStyle(t *testing.T) {
	note := regexp.MustCompile(`# note \d+: it's \[odd\], \{too\}`)
	notesIn := func(text string) []string { return slices.Sorted(slices.Values(note.FindAllString(text, -1))) }
	for seed := range uint64(1000) {
		w := styledWriter{Rand: rand.New(rand.NewPCG(seed, 0))}
		oldLocks, modernLocks := randomLocks(w.Rand)
		specOf := func(locks tree) tree {
			return tree{"synchronization": locks, "templates": []any{tree{"name": "t", "synchronization": locks}}}
		}
		old := tree{"schedule": "0 0,12 * * *", "workflowSpec": specOf(oldLocks)}
		if w.IntN(3) == 0 {
			old["schedules"] = []any{old["schedule"]}
		}
		const before, after = "kind: CronWorkflow\nspec:", "---\nkind:   Other # Untouched.\n"
		text := before + w.block(old, 0) + after

		fixed, problems := Fix("f", strings.NewReader(text))
		got, _ := yaml.YAMLToJSON(fixed.Content)
		want, _ := json.Marshal(tree{"kind": "CronWorkflow",
			"spec": tree{"schedules": []any{"0 0,12 * * *"}, "workflowSpec": specOf(modernLocks)}})
		content := string(fixed.Content)
		if !sameJSON(got, want) || !slices.Equal(notesIn(content), notesIn(text)) || !strings.HasPrefix(content, before) || !strings.HasSuffix(content, after) {
			t.Fatalf("seed %d: %v\n%s\nbecame\n%s", seed, problems, text, content)
		}
		wantNothingToFix(t, fixed.Content)
	}
}

func FuzzFix(f *testing.F) {
	for _, c := range fixCases {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		fixed, problems := Fix("f", strings.NewReader(text))
		switch {
		case len(fixed.Changes) == 0 && !strings.HasPrefix(text, string(fixed.Content)), len(fixed.Changes) > 0 && len(problems) > 0:
			t.Fatalf("%v, and yet it became %q", problems, fixed.Content)
		case len(fixed.Changes) > 0:
			wantNothingToFix(t, fixed.Content)
		}
	})
}
