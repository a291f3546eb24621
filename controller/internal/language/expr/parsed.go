package expr

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
)

// parsers are the functions that make a list or map of a text, and depend on nothing but their arguments.
var parsers = []string{
	"fromJSON", "sprig.fromJson", "sprig.mustFromJson", "split", "splitAfter", "sprig.split", "sprig.splitList",
	"fromBase64", "sprig.b64dec",
}

// editors are the functions that change a list or map that they are given. An expression that calls one parses afresh.
var editors = []string{"sprig.set", "sprig.unset", "sprig.merge", "sprig.mergeOverwrite", "sprig.sortAlpha"}

const (
	// minParsedText is the length from which what is made of a text is kept.
	minParsedText = 4 << 10
	// maxParsedSize bounds what is kept, by its size in memory.
	maxParsedSize = 32 << 20
)

// A parse is a call of a parser. One that takes a single text leaves the second empty.
type parse struct {
	function string
	texts    [2]string
	count    int
}

// A parsed is the result of a parse, which nobody may change.
type parsed struct {
	value any
	size  size
	// work is what the parse cost. Each use costs the same, so that no result depends on the cache.
	work float64
}

// parsingOnce wraps a parser, so that the items of a loop do not each parse the same large text.
func parsingOnce(name string, do function) function {
	return func(e *evaluation, args []any) (any, error) {
		call := parse{function: name, count: len(args)}
		for i, arg := range args {
			text, ok := arg.(string)
			if !ok || i == len(call.texts) {
				return do(e, args)
			}
			call.texts[i] = text
		}
		if !e.mayShare(call) {
			return do(e, args)
		}
		result, err := e.parse(call, func(call parse) (result parsed, err error) {
			if result.value, err = do(e, []any{call.texts[0], call.texts[1]}[:call.count]); err == nil {
				result.size, err = measure(result.value)
			}
			return result, err
		})
		return result.value, err
	}
}

func (e *evaluation) mayShare(call parse) bool {
	return !e.edits && len(call.texts[0])+len(call.texts[1]) >= minParsedText
}

// parse returns the result of a call from the cache, or else from do.
func (e *evaluation) parse(call parse, do func(parse) (parsed, error)) (parsed, error) {
	if !e.mayShare(call) {
		return do(call)
	}
	result, found, again := parses.get(call)
	if found {
		return result, e.spend(result.work)
	}
	if again {
		// A text may be a slice of a longer one, which the cache must not keep alive.
		call.texts = [2]string{strings.Clone(call.texts[0]), strings.Clone(call.texts[1])}
	}
	before := e.work
	result, err := do(call)
	if result.work = e.work - before; err == nil && again {
		parses.put(call, result)
	}
	return result, err
}

// parseCache keeps the results of the parses that have come twice, since most come only once. When full, it starts again.
type parseCache struct {
	mu      sync.Mutex
	results map[parse]parsed
	size    float64
	// recent has the hashes of the latest parses that were not found, and next is the place of the oldest.
	recent [256]uint64
	next   uint8
	seed   maphash.Seed
}

var parses = parseCache{results: map[parse]parsed{}, seed: maphash.MakeSeed()}

// get returns a result, or else reports whether the same parse has come before.
func (c *parseCache) get(call parse) (result parsed, found, again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if result, found = c.results[call]; found {
		return result, true, true
	}
	hash := maphash.Comparable(c.seed, call)
	if again = slices.Contains(c.recent[:], hash); !again {
		c.recent[c.next] = hash
		c.next++
	}
	return result, false, again
}

func (c *parseCache) put(call parse, result parsed) {
	size := result.size.total() + float64(len(call.texts[0])+len(call.texts[1]))
	if size > maxParsedSize {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size += size; c.size > maxParsedSize {
		clear(c.results)
		c.size = size
	}
	c.results[call] = result
}
