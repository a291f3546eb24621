package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/locate"
)

// connectSeconds bounds the try of the address in Argo's ConfigMap, which often leads nowhere from outside the cluster.
const connectSeconds = 3

// These are wrapped by the reasons for which an archive was not searched that is not known to exist.
var (
	errNoDatabase = errors.New("there is none")
	errMayNotRead = errors.New("you may not read")
)

// database is the outcome of the one try to reach the database.
type database struct {
	archive *archive.Archive
	err     error
}

// Close closes the connections to the database, if it was opened.
func (f *Finder) Close() {
	if f.database != nil && f.database.archive != nil {
		f.database.archive.Close()
	}
}

func (f *Finder) open(ctx context.Context) (*archive.Archive, error) {
	if f.database == nil {
		f.database = &database{}
		f.database.archive, f.database.err = f.connect(ctx)
	}
	return f.database.archive, f.database.err
}

func (f *Finder) connect(ctx context.Context) (*archive.Archive, error) {
	cfg, err := f.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	if f.options.Database == "" {
		cfg.Persistence.ConnectionTimeoutSeconds = connectSeconds
	}
	db, err := archive.OpenForReading(cfg, "", f.options.Database, f.kube.Core().Secrets(cfg.ArgoNamespace))
	if err != nil {
		return nil, err
	}
	if err = db.Ready(ctx); err == nil {
		return db, nil
	}
	db.Close()
	if cause, unreachable := errors.AsType[net.Error](err); unreachable && f.options.Database == "" {
		return nil, fmt.Errorf("the database at %s is out of reach (%w); forward a port to it, and give --database HOST:PORT",
			cfg.Persistence.Server().Host, cause)
	}
	return nil, err
}

// readSettings returns settings that have Persistence.
func (f *Finder) readSettings(ctx context.Context) (*config.Config, error) {
	var namespace, name string
	if f.options.ConfigMap != nil {
		namespace, name = f.options.ConfigMap(ctx)
	} else {
		argo := (&locate.Locator{Client: f.kube.Core()}).Argo(ctx)
		namespace, name = argo.Namespace, argo.ConfigMap
	}
	configMap, err := f.kube.GetConfigMap(ctx, namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w, since there is no ConfigMap %s/%s", errNoDatabase, namespace, name)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w ConfigMap %s/%s, which says where the database is", errMayNotRead, namespace, name)
	case err != nil:
		return nil, fmt.Errorf("reading Argo's ConfigMap: %w", err)
	}
	cfg, err := config.ParseArchive(configMap.Data, namespace)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", namespace, name, err)
	}
	if cfg.Persistence == nil {
		return nil, fmt.Errorf("%w, since ConfigMap %s/%s has no persistence", errNoDatabase, namespace, name)
	}
	return cfg, cfg.Persistence.Check()
}

// archived returns up to limit workflows from the archive, the newest first, but none whose UID is in except. Only their
// objects are set. The error says why the archive could not be searched.
func (f *Finder) archived(ctx context.Context, q archive.Query, limit int, except map[string]bool) (all []*Found, _ error) {
	db, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	uids, err := db.Newest(ctx, q, limit+len(except))
	if err != nil {
		return nil, err
	}
	for _, uid := range uids {
		if except[uid] || len(all) == limit {
			continue
		}
		data, err := db.Get(ctx, uid)
		if err != nil {
			return nil, err
		}
		if data == nil {
			continue // It has just expired.
		}
		object := &store.Object{}
		if err := json.Unmarshal(data, object); err != nil {
			return nil, fmt.Errorf("reading the workflow with UID %s: %w", uid, err)
		}
		all = append(all, &Found{object: object, Archived: true})
	}
	return all, nil
}

// warnUnsearched takes the error of archived, where there is an answer without the archive. Few users may read
// the settings, so that is worth a warning only to one who has asked for the database.
func (f *Finder) warnUnsearched(err error) {
	if err != nil && (f.options.Database != "" || !errors.Is(err, errNoDatabase) && !errors.Is(err, errMayNotRead)) {
		f.options.Warn("the archive was not searched: " + err.Error())
	}
}

// loadNodes puts a workflow's nodes back into it, if they are offloaded.
func (f *Finder) loadNodes(ctx context.Context, key store.Key, document *store.Document) error {
	version := document.Workflow.Status.OffloadNodeStatusVersion
	if version == "" {
		return nil
	}
	var nodes []byte
	db, err := f.open(ctx)
	if err == nil {
		nodes, err = db.LoadNodes(ctx, key, version)
	}
	if err != nil {
		return fmt.Errorf("its nodes are in the database, which could not be read: %w", err)
	}
	document.Restore(nodes)
	return nil
}
