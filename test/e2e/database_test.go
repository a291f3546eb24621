package e2e

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/test/internal/rig"
)

// storeLogin makes the Secret "database".
func storeLogin(t *testing.T) {
	_, err := cluster.Kube.CoreV1().Secrets(local.Namespace).Apply(t.Context(), corev1.Secret("database", local.Namespace).
		WithStringData(map[string]string{"username": dbtest.User, "password": dbtest.Password}), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		rig.Check(t, err)
	}
}

func column(t *testing.T, db *sql.DB, query string) (values []string) {
	t.Helper()
	rows, err := db.QueryContext(context.WithoutCancel(t.Context()), query)
	rig.Check(t, err)
	defer rows.Close()
	for rows.Next() {
		values = append(values, "")
		rig.Check(t, rows.Scan(&values[len(values)-1]))
	}
	rig.Check(t, rows.Err())
	return values
}

// schemaOf describes a database's version, columns and indexes.
func schemaOf(t *testing.T, server *dbtest.Server, db *sql.DB, history string) []string {
	const columns = "select concat_ws(' ', table_name, column_name, data_type, character_maximum_length, is_nullable, column_default) from information_schema.columns where table_schema = "
	queries := []string{columns + "'public'", "select indexdef from pg_indexes where schemaname = 'public'"}
	if server.Kind == "mysql" {
		queries = []string{
			columns + "database()",
			"select concat_ws(' ', table_name, index_name, seq_in_index, column_name, collation, non_unique) from information_schema.statistics where table_schema = database()",
		}
	}
	all := slices.Concat(column(t, db, "select schema_version from "+history), column(t, db, queries[0]), column(t, db, queries[1]))
	slices.Sort(all)
	return all
}
