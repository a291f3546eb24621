package host

import (
	"context"
	"errors"

	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
)

// persistence is the archive that the present settings name.
type persistence struct {
	host *Host
	pool[*archive.Archive]
}

func (p *persistence) open() (*archive.Archive, error) {
	h, settings := p.host, p.host.env.Config().Persistence
	if settings == nil {
		return nil, errors.New("persistence is no longer set")
	}
	return p.get(settings, func() (*archive.Archive, error) {
		return archive.Open(settings, archive.Scope{InstanceID: h.instance, Namespace: h.namespace}, h.kube.Core().Secrets(h.options.ArgoNamespace))
	})
}

func (p *persistence) use(do func(*archive.Archive) error) error {
	a, err := p.open()
	if err != nil {
		return err
	}
	return do(a)
}

func (p *persistence) Ready(ctx context.Context) error {
	return p.use(func(a *archive.Archive) error { return a.Ready(ctx) })
}

func (p *persistence) Put(ctx context.Context, wf *store.Object) error {
	return p.use(func(a *archive.Archive) error { return a.Put(ctx, wf) })
}

func (p *persistence) SaveNodes(ctx context.Context, key store.Key, nodes []byte) (string, error) {
	a, err := p.open()
	if err != nil {
		return "", err
	}
	return a.SaveNodes(ctx, key, nodes)
}

func (p *persistence) LoadNodes(ctx context.Context, key store.Key, version string) ([]byte, error) {
	a, err := p.open()
	if err != nil {
		return nil, err
	}
	return a.LoadNodes(ctx, key, version)
}
