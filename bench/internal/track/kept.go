package track

import (
	"encoding/json"
	"sync"
)

// Kept is the last version of each workflow whose labels fitted. Its methods may be called concurrently.
type Kept struct {
	fits func(labels map[string]string) bool

	mu       sync.Mutex
	versions map[string]json.RawMessage
}

// Keep starts to keep versions, in place of any earlier call. With nil it keeps none.
func (w *Watcher) Keep(fits func(labels map[string]string) bool) *Kept {
	kept := &Kept{fits: fits, versions: map[string]json.RawMessage{}}
	w.keeping.Store(kept)
	return kept
}

func (k *Kept) see(meta metadata, event []byte) error {
	if k == nil || k.fits == nil || !k.fits(meta.Labels) {
		return nil
	}
	var parts struct{ Object json.RawMessage }
	err := json.Unmarshal(event, &parts)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.versions[meta.Name] = parts.Object
	return err
}

// Count returns how many workflows have been kept.
func (k *Kept) Count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.versions)
}

// Get returns a workflow's JSON.
func (k *Kept) Get(name string) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.versions[name]
}
