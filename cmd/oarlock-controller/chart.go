package main

import (
	"context"
	"log/slog"
	"os"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/etcdmember"
	"oarlock.dev/oarlock/internal/install"
)

// The variables through which the chart asks for more than a replica's work.
const (
	// etcdConfigVariable holds etcd's configuration, for --prepare-etcd.
	etcdConfigVariable = "OARLOCK_ETCD_CONFIG"
	// crdsVariable names a folder of CRDs. The chart sets it if it was rendered with no knowledge of the cluster.
	crdsVariable = "OARLOCK_CRDS"
	// notAHookVariable is set if the uninstall hook was applied as an ordinary Job.
	notAHookVariable = "OARLOCK_NOT_A_HOOK"
)

func prepareEtcd(ctx context.Context, file string, log *slog.Logger) error {
	return etcdmember.Prepare(ctx, etcdmember.Options{
		Config: os.Getenv(etcdConfigVariable), File: file, Patience: etcdmember.DefaultPatience, Log: log,
	})
}

// createCRDs runs beside the replica, which waits for the CRDs that it needs and is held up by no other.
func createCRDs(ctx context.Context, cluster *rest.Config, log *slog.Logger) {
	if folder := os.Getenv(crdsVariable); folder != "" {
		install.CreateMissingCRDs(ctx, cluster, os.DirFS(folder), log)
	}
}

func appliedAsAJob(log *slog.Logger) bool {
	applied := os.Getenv(notAHookVariable) != ""
	if applied {
		log.Info("Nothing is released: this Job is Helm's uninstall hook, and was applied with the other manifests")
	}
	return applied
}
