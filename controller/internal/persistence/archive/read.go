package archive

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/database"
)

// OpenForReading is Open for a command, which never sets the tables up. cfg must have Persistence. namespace is empty for
// all, and address, unless it is empty, is a HOST:PORT to use in place of the one in cfg.
func OpenForReading(cfg *config.Config, namespace, address string, secrets database.Secrets) (*Archive, error) {
	settings := *cfg.Persistence
	settings.SkipMigration = true
	if settings.PostgreSQL != nil {
		settings.PostgreSQL = new(*settings.PostgreSQL)
	} else {
		settings.MySQL = new(*settings.MySQL)
		// With this option, the server that a ConfigMap names could ask for any file on the caller's machine.
		settings.MySQL.Options = maps.Clone(settings.MySQL.Options)
		maps.DeleteFunc(settings.MySQL.Options, func(name, _ string) bool { return strings.Contains(name, "allowAllFiles") })
	}
	if address != "" {
		var err error
		if settings.Server().Host, settings.Server().Port, err = SplitAddress(address); err != nil {
			return nil, err
		}
	}
	return Open(&settings, Scope{InstanceID: cfg.InstanceID, Namespace: namespace}, secrets)
}

// SplitAddress reads a database's HOST:PORT.
func SplitAddress(address string) (host string, port int, _ error) {
	host, text, errSplit := net.SplitHostPort(address)
	number, errPort := strconv.ParseUint(text, 10, 16)
	if errSplit != nil || errPort != nil {
		return "", 0, fmt.Errorf("the database's address %q is not HOST:PORT", address)
	}
	return host, int(number), nil
}

// readBatch bounds the workflows that Each holds in memory.
const readBatch = 20

// Each visits the JSON of the archived workflows in its scope that finished after a time.
// No query stays open while visit runs.
func (a *Archive) Each(ctx context.Context, since time.Time, visit func(workflow []byte)) error {
	for after := ""; ; {
		var batch []string
		err := a.db.Each(ctx, func(rows *sql.Rows) error {
			batch = append(batch, "")
			return rows.Scan(&after, &batch[len(batch)-1])
		}, a.sql(`select uid, workflow from argo_archived_workflows
			where clustername = ? and instanceid = ? and ? in ('', namespace) and finishedat > ? and uid > ? order by uid limit ?`),
			a.settings.ClusterName, a.scope.InstanceID, a.scope.Namespace, since.UTC(), after, readBatch)
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, text := range batch {
			visit(withNUL(text))
		}
	}
}

func withNUL(text string) []byte { return []byte(strings.ReplaceAll(text, nulMarker, `\u0000`)) }
