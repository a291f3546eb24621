package host

import (
	"context"
	"errors"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/sqlstore"
)

// lockTables is the locks.Database that the present settings name.
type lockTables struct {
	host *Host
	pool[*sqlstore.Tables]
}

func (l *lockTables) open() (*sqlstore.Tables, error) {
	h, settings := l.host, l.host.env.Config().Synchronization
	return l.get(settings, func() (*sqlstore.Tables, error) {
		return sqlstore.Open(settings, h.kube.Core().Secrets(h.options.ArgoNamespace))
	})
}

func (l *lockTables) Supply(ctx context.Context, lock permit.Lock, rank permit.Rank) (locks.Supply, error) {
	tables, err := l.open()
	if err != nil {
		return locks.Supply{}, err
	}
	return tables.Supply(ctx, lock, rank)
}

func (l *lockTables) Rows(ctx context.Context) ([]locks.Row, error) {
	tables, err := l.open()
	if err != nil {
		return nil, err
	}
	return tables.Rows(ctx)
}

func (l *lockTables) Write(ctx context.Context, change locks.Change, confirm func() error) error {
	tables, err := l.open()
	if err != nil {
		return err
	}
	return tables.Write(ctx, change, confirm)
}

// tend shows that the installation is alive, and sweeps its rows.
func (l *lockTables) tend(ctx context.Context, desk *locks.ShardLocks) error {
	tables, err := l.open()
	if err == nil {
		err = tables.Beat(ctx)
	}
	if err == nil {
		err = desk.SyncDatabase(ctx)
	}
	if errors.Is(err, locks.ErrBehind) {
		return nil
	}
	return err
}
