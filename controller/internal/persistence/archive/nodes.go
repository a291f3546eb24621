package archive

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/store"
)

// nodeGCBatch bounds the workflows that DeleteUnusedNodes holds in memory. Each batch costs a list of a namespace's workflows.
const nodeGCBatch = 50_000

// SaveNodes stores a workflow's nodes, given as JSON, beside their earlier versions, and returns the new one.
func (a *Archive) SaveNodes(ctx context.Context, key store.Key, nodes []byte) (version string, err error) {
	// Argo's 32 bits could collide among the thousands of versions of one large workflow. To readers it is opaque.
	sum := sha256.Sum256(nodes)
	version = fmt.Sprintf("sha256:%x", sum[:16])
	// A row that is there already is made young again, so that DeleteUnusedNodes does not delete it before the commit.
	return version, a.db.Run(ctx, a.sql("insert into {nodes} (clustername, uid, version, namespace, nodes) values (?, ?, ?, ?, ?) ")+
		a.db.Either("on conflict (clustername, uid, version) do update set", "on duplicate key update")+" updatedat = current_timestamp",
		a.settings.ClusterName, string(key.UID), version, key.Namespace, string(nodes))
}

// LoadNodes returns one version of a workflow's nodes, or nil if there is no such version.
func (a *Archive) LoadNodes(ctx context.Context, key store.Key, version string) (nodes []byte, err error) {
	err = a.db.Each(ctx, func(rows *sql.Rows) error { return rows.Scan(&nodes) },
		a.sql("select nodes from {nodes} where clustername = ? and uid = ? and version = ?"),
		a.settings.ClusterName, string(key.UID), version)
	return nodes, err
}

// Workflows reads a cluster's workflows, live.
type Workflows interface {
	Get(ctx context.Context, resource store.Resource, namespace, name string) (*store.Object, error)
	EachWorkflow(ctx context.Context, namespace, labels string, whole bool, visit func(*store.Object)) (store.Version, error)
}

// DeleteUnusedNodes deletes the versions that are older than age, and that no workflow refers to.
func (a *Archive) DeleteUnusedNodes(ctx context.Context, age time.Duration, workflows Workflows) error {
	s := nodeGC{Archive: a, workflows: workflows, old: fmt.Sprintf("current_timestamp - interval '%d' second", int64(age.Seconds()))}
	namespaces, err := a.db.Column(ctx,
		a.sql("select distinct namespace from {nodes} where clustername = ? and ? in ('', namespace) order by namespace"),
		a.settings.ClusterName, a.scope.Namespace)
	after := ""
	for len(namespaces) > 0 && err == nil {
		after, err = s.batch(ctx, namespaces[0], after)
		if after == "" {
			namespaces = namespaces[1:]
		}
	}
	return err
}

// nodeGC is the working state of one call of DeleteUnusedNodes.
type nodeGC struct {
	*Archive
	workflows Workflows
	// old is an SQL expression for the time before which a row may go. It uses the server's clock, as updatedat does.
	old string
}

// batch prunes the workflows of a namespace whose UIDs come after a given one. It returns the last UID, or "" if no more follow.
func (s nodeGC) batch(ctx context.Context, namespace, after string) (last string, err error) {
	var uids []types.UID
	versions := map[types.UID]int{}
	err = s.db.Each(ctx, func(rows *sql.Rows) error {
		var count int
		err := rows.Scan(&last, &count)
		uids = append(uids, types.UID(last))
		versions[types.UID(last)] = count
		return err
	}, s.sql("select uid, count(*) from {nodes} where clustername = ? and namespace = ? and uid > ? "+
		"group by uid having min(updatedat) < "+s.old+" order by uid limit ?"),
		s.settings.ClusterName, namespace, after, nodeGCBatch)
	if err != nil || len(uids) == 0 {
		return "", err
	}
	// Rows do not hold the name. Other installations' workflows count too, as they share the table.
	names := map[types.UID]string{}
	_, err = s.workflows.EachWorkflow(ctx, namespace, "", store.MetadataOnly, func(wf *store.Object) {
		if versions[wf.UID] > 0 {
			names[wf.UID] = wf.Name
		}
	})
	for _, uid := range uids {
		if err == nil && (names[uid] == "" || versions[uid] > 1) {
			err = s.prune(ctx, store.Key{Namespace: namespace, Name: names[uid], UID: uid})
		}
	}
	if len(uids) < nodeGCBatch {
		last = ""
	}
	return last, err
}

// prune deletes a workflow's old versions but the current one. The name is empty if the workflow is gone.
func (s nodeGC) prune(ctx context.Context, key store.Key) error {
	var current struct {
		Status struct{ OffloadNodeStatusVersion string }
	}
	if key.Name != "" {
		wf, err := s.workflows.Get(ctx, store.Workflows, key.Namespace, key.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && wf.UID == key.UID && json.Unmarshal(wf.JSON, &current) != nil {
			return nil // The workflow cannot be read, so any version may be the current one.
		}
	}
	return s.db.Run(ctx, s.sql("delete from {nodes} where clustername = ? and uid = ? and version <> ? and updatedat < "+s.old),
		s.settings.ClusterName, string(key.UID), current.Status.OffloadNodeStatusVersion)
}
