package pod

import (
	"encoding/json"
	"errors"
	"strings"
)

// maxMergeCost allows for one list of 2,000 items, or many shorter ones.
const maxMergeCost = 2000 * 2000

var errCostlyMerge = errors.New("it merges lists that are too long: the limit is about 2,000 items")

// checkMergeCost refuses a strategic merge patch that would take long to apply. The library searches a merged list at
// least once for each of its items. This does not work out which lists will be merged, and assumes that any two under
// the same key will.
func checkMergeCost(base, patch []byte) error {
	patched := mergedLists(patch)
	if len(patched) == 0 {
		return nil
	}
	cost, existing := 0, mergedLists(base)
	for key, lists := range patched {
		longest := existing[key].longest + lists.items
		cost += longest * (lists.items + existing[key].longest*lists.count)
	}
	if cost > maxMergeCost {
		return errCostlyMerge
	}
	return nil
}

// listSizes describes the lists that lie under one key.
type listSizes struct{ count, items, longest int }

// mergedLists measures, by key, the lists of objects and those that a directive such as $setElementOrder/env orders.
// A patch replaces any other list, such as args, whole.
func mergedLists(text []byte) map[string]listSizes {
	sizes := map[string]listSizes{}
	var visit func(key string, value any)
	visit = func(key string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				visit(key, member)
			}
		case []any:
			_, field, isDirective := strings.Cut(key, "/")
			merged := isDirective || key == "finalizers"
			for _, item := range value {
				_, isObject := item.(map[string]any)
				merged = merged || isObject
				visit("", item)
			}
			if isDirective {
				key = field
			}
			if s := sizes[key]; merged {
				sizes[key] = listSizes{s.count + 1, s.items + len(value), max(s.longest, len(value))}
			}
		}
	}
	var tree any
	_ = json.Unmarshal(text, &tree) // The merge reports what does not parse.
	visit("", tree)
	return sizes
}
