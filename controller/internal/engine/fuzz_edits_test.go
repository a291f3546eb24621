package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxObject is what etcd stores.
const maxObject = 1536 << 10

// nasty are values, as JSON, that have cost some parser or some loop dear.
var nasty = []string{
	`null`, `{}`, `[]`, `[null]`, `[[]]`, `""`, `true`, `0`, `-1`, `1e308`, `2147483647`, `9223372036854775807`, `"-9223372036854775808"`, `"49999"`,
	`"1e-999999999"`, `"1e999999999"`, `"9223372036854775807ns"`, `"0000-01-01T00:00:00+23:59"`, `"9999-12-31T23:59:59-23:59"`,
	`"%[1]999999d"`, `"%[1]*[1]d"`, `"../../x"`, `"\u0000\ud800\n"`, `"{{"`, `"{{workflow.parameters.{{item}}}}"`,
	`"{{workflow.parameters}}"`, `"{{workflow.parameters.p}}"`, `"{{inputs.parameters}}"`, `"{{workflow.annotations.json}}"`, `"{{workflow.failures}}"`,
	`"{{=sprig.repeat(4000000, 'x')}}"`, `"{{=toJson(1..40000)}}"`, `"{{=map(1..9999, map(1..9999, #))}}"`, `"{{=timezone('zone.tab')}}"`,
	`"'aaaaaaaaaaaaaaaaaaaaaaaa' =~ '(a{999}){9}'"`, `"{a: &a [x, x, x], b: &b [*a, *a, *a], c: [*b, *b, *b]}"`,
	`"{containers: [{name: main, $patch: delete}, {name: {}}], $setElementOrder/containers: [1]}"`,
	`"main"`, `"w"`, `"w.onExit"`, `"w(0)"`, `"Pod"`, `"Container"`, `"Steps"`, `"StepGroup"`, `"DAG"`, `"TaskGroup"`, `"Retry"`, `"Skipped"`, `"Suspend"`,
	`"Pending"`, `"Running"`, `"Succeeded"`, `"Failed"`, `"Omitted"`, `"Stopping: x"`, `"Waiting to create pod: x"`, `"Terminate"`, `"Stop"`,
}

// A place is one value of a JSON tree.
type place struct {
	value any
	set   func(any)
	// parent is the mapping that holds the value, or nil.
	parent map[string]any
	key    string
}

func placesOf(tree any, all []place) []place {
	switch tree := tree.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			all = placesOf(tree[key], append(all, place{tree[key], func(v any) { tree[key] = v }, tree, key}))
		}
	case []any:
		for i := range tree {
			all = placesOf(tree[i], append(all, place{value: tree[i], set: func(v any) { tree[i] = v }}))
		}
	}
	return all
}

// parseTree keeps numbers as they are written.
func parseTree(text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // What is not JSON reads as null.
	return tree
}

func jsonOf(tree any) []byte {
	text, _ := json.Marshal(tree) // It was decoded from JSON.
	return text
}

const (
	// An edit is four bytes: two choose a value, one what to do to it, and one how.
	editLength = 4
	maxEdits   = 8
	editKinds  = 8
)

// edited changes a workflow's values and leaves it JSON, which changing its bytes rarely does.
func edited(workflow, edits []byte, text string) []byte {
	tree := parseTree(workflow)
	for edit := range slices.Chunk(edits[:min(len(edits), maxEdits*editLength)], editLength) {
		places := placesOf(tree, nil)
		if len(edit) < editLength || len(places) == 0 {
			break
		}
		at, how := (int(edit[0])<<8|int(edit[1]))%len(places), int(edit[3])
		s, other := places[at], places[(at+how*how)%len(places)]
		written, _ := s.value.(string)
		switch edit[2] % editKinds {
		case 0, 1:
			s.set(parseTree([]byte(nasty[how%len(nasty)])))
		case 2:
			s.set(text)
		case 3:
			s.set(written[:how%(len(written)+1)] + text + written[how%(len(written)+1):])
		case 4:
			delete(s.parent, s.key)
		case 5:
			s.set(parseTree(jsonOf(other.value)))
		case 6:
			if into, ok := s.value.(map[string]any); ok {
				into[other.key] = parseTree(jsonOf(other.value))
			}
		case 7:
			s.set(multiplied(s.value, 1<<(how%18)))
		}
		if workflow = jsonOf(tree); len(workflow) > maxObject {
			break
		}
	}
	return workflow
}

// multiplied repeats a text, or adds copies of a list's or a mapping's last member under new names, as far as they fit an object.
func multiplied(value any, times int) any {
	copies := func(of any, add func(suffix string, member any)) {
		text := jsonOf(of)
		for i := range min(times, maxObject/3/(len(text)+8)) {
			member, suffix := parseTree(text), fmt.Sprint(i)
			if fields, ok := member.(map[string]any); ok {
				for _, key := range []string{"name", "id", "key"} {
					if name, ok := fields[key].(string); ok {
						fields[key] = name + suffix
					}
				}
			}
			add(suffix, member)
		}
	}
	switch value := value.(type) {
	case string:
		return strings.Repeat(value, min(times, maxObject/3/(len(value)+1)))
	case []any:
		if len(value) > 0 {
			copies(value[len(value)-1], func(_ string, member any) { value = append(value, member) })
		}
		return value
	case map[string]any:
		if len(value) > 0 {
			last := slices.Max(slices.Collect(maps.Keys(value)))
			copies(value[last], func(suffix string, member any) { value[last+suffix] = member })
		}
	}
	return value
}
