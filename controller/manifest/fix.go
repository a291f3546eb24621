package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Fixed is a file after Fix.
type Fixed struct {
	// Content is the whole new file if there are Changes. Otherwise it is as much of the old one as was read.
	Content []byte
	// Changes are a line each, and safe to print. Their positions are those in the old file.
	Changes []string
}

// Fix rewrites the fields that Argo 4 has dropped, where another form means exactly the same. It edits the
// text, so all else in the file stays as it is, and it reads the result again to check its meaning.
//
// If any field cannot be rewritten safely, none is, and the problems say why. A file that
// ReadLeniently refuses is left alone with no problem, as Read will report it.
func Fix(name string, r io.Reader) (Fixed, Problems) {
	var original bytes.Buffer
	docs, problems := ReadLeniently(name, io.TeeReader(r, &original))
	unchanged := Fixed{Content: original.Bytes()}
	if problems.Failed() {
		return unchanged, nil
	}
	rewrites, expected, problems := planRewrites(docs)
	if len(rewrites) == 0 || len(problems) > 0 {
		return unchanged, problems
	}

	charset := charsetOf(original.Bytes())
	text, _ := charset.NewDecoder().Bytes(original.Bytes()) // Reading has decoded it once.
	if again, _ := charset.NewEncoder().Bytes(text); !bytes.Equal(again, original.Bytes()) {
		return unchanged, Problems{rewrites[0].refusal("the file has characters that are not valid in its encoding")}
	}
	distinct := distinctRewrites(rewrites)
	content, _ := charset.NewEncoder().Bytes(rewriteText(newSource(text, docs), distinct)) // It is valid UTF-8.
	if wrong := verify(name, content, rewrites, expected); wrong != nil {
		const cause = "the file would change its meaning, as it can where a field has a duplicate, " +
			"a merge key overrides it, or an anchor shares it with something else"
		return unchanged, Problems{wrong.refusal(cause)}
	}
	fixed := Fixed{Content: content}
	for _, r := range distinct {
		fixed.Changes = append(fixed.Changes, r.problem(name, r.describe()).String())
	}
	return fixed, nil
}

// charsetOf returns the encoding that a file's byte order mark names. Encoding with it writes the mark again.
func charsetOf(content []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(content, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(content, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(content, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

// action is what is done to an old form.
type action int

const (
	// rename gives a field that is null the name of the list.
	rename action = iota
	// wrap makes a list of one item.
	wrap
	// remove drops a field that adds nothing.
	remove
	// replaceList is wrap where there is an empty list already, which is dropped.
	replaceList
	// prepend moves the value to the front of the list.
	prepend
)

// rewrite is an old form, and what is done to it.
type rewrite struct {
	oldForm
	action action
	doc    *Document
	// docIndex counts the documents of the file.
	docIndex int
	// listMember is the list that stands beside the old form, if there is one.
	listMember member
}

func (r *rewrite) refusal(cause string) Problem {
	return r.problem(r.doc.File, "the file was not fixed, so rewrite this by hand: "+cause)
}

func (r *rewrite) describe() string {
	text := "rewritten as " + r.list
	switch r.action {
	case remove:
		return "removed, as it had no effect"
	case replaceList:
		text += ", in place of the empty " + r.list + " beside it"
	case prepend:
		text = "moved into " + r.list
	}
	if r.caveat != "" {
		text += "; " + r.caveat
	}
	return text
}

// tree is a document's JSON, decoded without a type, so that a comparison shows a change to any field.
type tree = map[string]any

// meaningOf returns a document as a tree. It leaves out the unknown fields at the top of one of Argo's objects, where
// people keep their anchors.
func meaningOf(d *Document) any {
	decoder := json.NewDecoder(bytes.NewReader(d.JSON))
	decoder.UseNumber()
	var meaning any
	_ = decoder.Decode(&meaning) // The converter wrote it.
	if root, ok := meaning.(tree); ok && d.IsArgo() {
		maps.DeleteFunc(root, func(key string, _ any) bool {
			return !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key)
		})
	}
	return meaning
}

// mappingAt follows a path, and returns nil if it leads to no mapping.
func mappingAt(value any, path string) tree {
	for path != "" {
		var step string
		step, _, path = cutStep(path)
		switch parent := value.(type) {
		case tree:
			value = parent[step]
		case []any:
			i, _ := strconv.Atoi(step)
			if i >= len(parent) {
				return nil
			}
			value = parent[i]
		}
	}
	mapping, _ := value.(tree)
	return mapping
}

// planRewrites decides what to do to each old form, and returns what each document must then mean.
func planRewrites(docs []Document) (rewrites []*rewrite, expected []any, refusals Problems) {
	for i := range docs {
		meaning := meaningOf(&docs[i])
		expected = append(expected, meaning)
		for _, form := range findOldForms(&docs[i]) {
			if form.successor != "" {
				continue
			}
			r := &rewrite{oldForm: form, doc: &docs[i], docIndex: i}
			if form.list != "" {
				r.listMember = findMember(form.owner, form.list)
			}
			r.action = modernise(mappingAt(meaning, form.ownerPath), form.oldField)
			rewrites = append(rewrites, r)
			cause := cmp.Or(r.obstacle, r.listObstacle())
			if cause != "" && len(refusals) < maxProblems && !slices.Contains(refusals, r.refusal(cause)) {
				refusals = append(refusals, r.refusal(cause))
			}
		}
	}
	return rewrites, expected, refusals
}

// modernise rewrites an old field in a tree, and returns the action that does the same to the text. It follows Argo
// 3.7, which takes a single lock as well as those of the list. No such rule holds for a schedule, so listObstacle
// refuses to add one to a list.
func modernise(owner tree, field oldField) action {
	value := owner[field.name]
	delete(owner, field.name)
	written, hasList := owner[field.list]
	list, _ := written.([]any)
	isListed := slices.ContainsFunc(list, func(item any) bool { return reflect.DeepEqual(item, value) })
	switch {
	case field.list == "":
		return remove
	case !hasList && value == nil:
		owner[field.list] = nil
		return rename
	case !hasList:
		owner[field.list] = []any{value}
		return wrap
	case value == nil, value == "", isListed && (field != scheduleField || len(list) == 1):
		return remove
	case len(list) == 0:
		owner[field.list] = []any{value}
		return replaceList
	}
	owner[field.list] = append([]any{value}, list...)
	return prepend
}

// listObstacle says why the list beside an old form cannot be edited, if it cannot.
func (r *rewrite) listObstacle() string {
	if r.action != replaceList && r.action != prepend {
		return ""
	}
	list := r.listMember.value
	switch kind := dealias(list).Kind; {
	case kind != yaml.SequenceNode && !isNull(list):
		return r.list + " is not a list"
	case r.action == prepend && r.oldField == scheduleField:
		return "it differs from schedules, and Argo 3.4 and 3.5 follow only schedule, while Argo 4 follows only schedules"
	case r.listMember.mapping != r.mapping:
		return fmt.Sprintf("a merge key brings %s and %s together from different places", r.name, r.list)
	case r.action == prepend && (list.Kind == yaml.AliasNode || list.Anchor != ""):
		return r.list + " has an anchor or is an alias, so other places may share it"
	}
	return ""
}

// distinctRewrites keeps one rewrite for each place in the text, in the order of the text.
func distinctRewrites(rewrites []*rewrite) []*rewrite {
	sorted := slices.Clone(rewrites)
	slices.SortStableFunc(sorted, func(a, b *rewrite) int { return cmp.Or(a.key.Line-b.key.Line, a.key.Column-b.key.Column) })
	return slices.CompactFunc(sorted, func(a, b *rewrite) bool { return a.key == b.key })
}

// verify reads the new file. Unless it means what is expected, verify returns the rewrite that is most likely to blame.
func verify(name string, content []byte, rewrites []*rewrite, expected []any) *rewrite {
	docs, problems := ReadLeniently(name, bytes.NewReader(content))
	if problems.Failed() || len(docs) != len(expected) {
		return rewrites[0]
	}
	got := make([]any, len(docs))
	for i := range docs {
		got[i] = meaningOf(&docs[i])
	}
	if reflect.DeepEqual(got, expected) {
		return nil
	}
	for _, r := range rewrites {
		have, want := mappingAt(got[r.docIndex], r.ownerPath), mappingAt(expected[r.docIndex], r.ownerPath)
		if have[r.name] != nil || !reflect.DeepEqual(have[r.list], want[r.list]) {
			return r
		}
	}
	return rewrites[0]
}
