package host

import (
	"reflect"
	"sync"
)

// pool holds a replica's connections to one database, opened anew when their settings change.
type pool[T interface{ Close() }] struct {
	mu sync.Mutex
	// settings is nil until current is set.
	settings any
	current  T
}

func (p *pool[T]) get(settings any, open func() (T, error)) (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !reflect.DeepEqual(settings, p.settings) {
		next, err := open()
		if err != nil {
			return next, err
		}
		if p.settings != nil {
			go p.current.Close() // It waits for the statements in flight.
		}
		p.settings, p.current = settings, next
	}
	return p.current, nil
}

func (p *pool[T]) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settings != nil {
		p.current.Close()
	}
}
