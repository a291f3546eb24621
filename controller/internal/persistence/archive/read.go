package archive

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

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
			visit([]byte(strings.ReplaceAll(text, nulMarker, `\u0000`)))
		}
	}
}
