package environment

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/dbserver"
)

// archiveName names the database, and the Secret with its password.
const archiveName = "archive"

// CanArchive returns an error if this machine cannot run the archive's database.
func CanArchive() error {
	if _, err := dbserver.FindPostgreSQL(); err != nil {
		return fmt.Errorf("the archive needs PostgreSQL's server, such as Debian's package postgresql: %w", err)
	}
	return nil
}

// startArchive returns the value of "persistence" in Argo's ConfigMap.
func (env *Environment) startArchive(ctx context.Context) (settings string, err error) {
	if env.database, err = dbserver.PostgreSQL(); err != nil {
		return "", err
	}
	if env.archive, err = env.database.Create(archiveName); err != nil {
		return "", err
	}
	login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: archiveName}, Data: dbserver.Login()}
	_, err = env.Client.CoreV1().Secrets(env.Home()).Create(ctx, login, metav1.CreateOptions{})
	// Argo takes a value for a block only if it has a line break.
	return fmt.Sprintf("{archive: true, %s}\n", env.database.Settings(archiveName, archiveName)), err
}

// Archived counts the workflows in the archive whose names begin with prefix.
func (env *Environment) Archived(ctx context.Context, prefix string) (count int, err error) {
	err = env.archive.QueryRowContext(ctx,
		"select count(distinct name) from argo_archived_workflows where starts_with(name, $1)", prefix).Scan(&count)
	return count, err
}

func (env *Environment) stopArchive() error {
	if env.archive != nil {
		env.archive.Close()
	}
	if env.database == nil {
		return nil
	}
	return env.database.Close()
}
