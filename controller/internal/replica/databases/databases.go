// Package databases holds a replica's connections to the two SQL databases that Argo's ConfigMap may name.
//
// A database is opened when it is first used, and opened afresh when its settings change. So callers can keep
// an [Archive] or a [LockTables] for as long as they like.
package databases

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/sqlstore"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/store"
)

// connection holds the open database, and the settings that it was opened with.
type connection[T interface{ Close() }] struct {
	mu sync.Mutex
	// openedWith is nil until current is set.
	openedWith any
	current    T
}

// get returns the database for these settings, and calls open only if they have changed.
func (c *connection[T]) get(wanted any, open func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reflect.DeepEqual(wanted, c.openedWith) {
		next, err := open()
		if err != nil {
			return next, err
		}
		if c.openedWith != nil {
			go c.current.Close() // It waits for the statements in flight.
		}
		c.openedWith, c.current = wanted, next
	}
	return c.current, nil
}

// Close closes the database, if it was ever opened.
func (c *connection[T]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.openedWith != nil {
		c.current.Close()
	}
}

// Archive is the database under the setting persistence. It holds archived workflows and offloaded nodes.
type Archive struct {
	Settings *settings.Store
	connection[*archive.Archive]
}

// Use calls do with the archive that the present settings name.
func (a *Archive) Use(do func(*archive.Archive) error) error {
	wanted := a.Settings.Config().Persistence
	if wanted == nil {
		return errors.New("persistence is no longer set")
	}
	db, err := a.get(wanted, func() (*archive.Archive, error) {
		source := a.Settings.Source()
		scope := archive.Scope{InstanceID: source.InstanceID, Namespace: source.Namespace}
		return archive.Open(wanted, scope, source.Kube.Core().Secrets(a.Settings.Flags.ArgoNamespace))
	})
	if err != nil {
		return err
	}
	return do(db)
}

// Ready implements ttl.Archive.
func (a *Archive) Ready(ctx context.Context) error {
	return a.Use(func(db *archive.Archive) error { return db.Ready(ctx) })
}

// Put implements ttl.Archive.
func (a *Archive) Put(ctx context.Context, wf *store.Object) error {
	return a.Use(func(db *archive.Archive) error { return db.Put(ctx, wf) })
}

// SaveNodes implements store.Offloads.
func (a *Archive) SaveNodes(ctx context.Context, key store.Key, nodes []byte) (version string, err error) {
	err = a.Use(func(db *archive.Archive) error {
		version, err = db.SaveNodes(ctx, key, nodes)
		return err
	})
	return version, err
}

// LoadNodes implements store.Offloads.
func (a *Archive) LoadNodes(ctx context.Context, key store.Key, version string) (nodes []byte, err error) {
	err = a.Use(func(db *archive.Archive) error {
		nodes, err = db.LoadNodes(ctx, key, version)
		return err
	})
	return nodes, err
}

// LockTables is the database under the setting synchronization, through which installations share locks.
type LockTables struct {
	Settings *settings.Store
	connection[*sqlstore.Tables]
}

// Open returns the tables that the present settings name.
func (l *LockTables) Open() (*sqlstore.Tables, error) {
	wanted := l.Settings.Config().Synchronization
	return l.get(wanted, func() (*sqlstore.Tables, error) {
		return sqlstore.Open(wanted, l.Settings.Kube.Core().Secrets(l.Settings.Flags.ArgoNamespace))
	})
}

// Supply implements locks.Database.
func (l *LockTables) Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (locks.Supply, error) {
	tables, err := l.Open()
	if err != nil {
		return locks.Supply{}, err
	}
	return tables.Supply(ctx, lock, rank)
}

// Rows implements locks.Database.
func (l *LockTables) Rows(ctx context.Context) ([]locks.Row, error) {
	tables, err := l.Open()
	if err != nil {
		return nil, err
	}
	return tables.Rows(ctx)
}

// Write implements locks.Database.
func (l *LockTables) Write(ctx context.Context, change locks.Change, confirm func() error) error {
	tables, err := l.Open()
	if err != nil {
		return err
	}
	return tables.Write(ctx, change, confirm)
}
