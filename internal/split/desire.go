package split

import (
	"slices"
	"strings"
)

// A Desire lists the namespaces that Oarlock is to run, separated by spaces. "*" is all, and "-NAME" is an exception to that.
type Desire string

func (d Desire) has(entry string) bool { return slices.Contains(strings.Fields(string(d)), entry) }

// Wants reports whether a namespace, or Others, is to be Oarlock's.
func (d Desire) Wants(namespace string) bool {
	return (d.has(Others) || d.has(namespace)) && !d.has("-"+namespace)
}

// names returns the namespaces that it mentions.
func (d Desire) names() (names []string) {
	for entry := range strings.FieldsSeq(string(d)) {
		names = append(names, strings.TrimPrefix(entry, "-"))
	}
	return names
}

// With returns the Desire in which the namespaces are wanted, or are not. Others stands for every namespace.
func (d Desire) With(wanted bool, namespaces ...string) Desire {
	all, names := d.Wants(Others), slices.Concat(d.names(), namespaces)
	if slices.Contains(namespaces, Others) {
		all, names = wanted, nil
	}
	var entries []string
	if all {
		entries = []string{Others}
	}
	for _, name := range names {
		wants := d.Wants(name)
		if slices.Contains(namespaces, name) {
			wants = wanted
		}
		switch {
		case wants && !all:
			entries = append(entries, name)
		case !wants && all:
			entries = append(entries, "-"+name)
		}
	}
	slices.Sort(entries)
	return Desire(strings.Join(slices.Compact(entries), " "))
}
