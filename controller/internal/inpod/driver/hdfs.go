package driver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/colinmarc/hdfs/v2"
	kerberos "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

type hadoop struct {
	env    *Env
	client *hdfs.Client
	force  bool
}

func (e *Env) openHDFS(h *storage.HDFS) (Store, error) {
	options := hdfs.ClientOptions{
		Addresses: h.Addresses, User: h.HDFSUser, DataTransferProtection: h.DataTransferProtection,
		NamenodeDialFunc: e.dialWatched, DatanodeDialFunc: e.dialWatched,
	}
	var err error
	if h.KrbCCacheSecret.Set() || h.KrbKeytabSecret.Set() {
		if options.KerberosClient, err = e.kerberos(&h.HDFSCluster); err != nil {
			return nil, fmt.Errorf("logging in to Kerberos: %w", err)
		}
		options.User, options.KerberosServicePrincipleName = "", h.KrbServicePrincipalName
	}
	client, err := hdfs.NewClient(options)
	return &hadoop{env: e, client: client, force: h.Force}, err
}

func (e *Env) kerberos(c *storage.HDFSCluster) (*kerberos.Client, error) {
	if !c.KrbConfigConfigMap.Set() {
		return nil, errors.New("hdfs.krbConfigConfigMap is required")
	}
	read := secrets{env: e}
	tickets, keys := read.exact(c.KrbCCacheSecret), read.exact(c.KrbKeytabSecret)
	text, err := e.mounted("ConfigMap", c.KrbConfigConfigMap, job.ConfigMapPath(c.KrbConfigConfigMap))
	if err := errors.Join(read.err, err); err != nil {
		return nil, err
	}
	settings, err := config.NewFromString(text)
	if err != nil {
		return nil, err
	}
	if tickets != "" {
		var cache credentials.CCache
		if err := cache.Unmarshal([]byte(tickets)); err != nil {
			return nil, err
		}
		return kerberos.NewFromCCache(&cache, settings)
	}
	table := keytab.New()
	if err := table.Unmarshal([]byte(keys)); err != nil {
		return nil, err
	}
	client := kerberos.NewWithKeytab(c.KrbUsername, c.KrbRealm, table, settings)
	return client, client.Login()
}

func (h *hadoop) Get(_ context.Context, key string, into *os.File) error {
	file, err := h.client.Open(key)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	defer file.Close()
	if file.Stat().IsDir() {
		return ErrNotFound
	}
	_, err = io.Copy(into, file)
	return err
}

// Put writes under another name first, since a file in HDFS shows as soon as it is begun.
func (h *hadoop) Put(ctx context.Context, key string, content *io.SectionReader) error {
	if strings.HasSuffix(key, "/") {
		return h.client.MkdirAll(path.Clean(key), 0o755)
	}
	if _, err := h.client.Stat(key); err == nil && !h.force {
		return fmt.Errorf("%s exists, and hdfs.force is not set", key)
	}
	if err := h.client.MkdirAll(path.Dir(key), 0o755); err != nil {
		return err
	}
	draft := key + "._" + rand.Text()
	file, err := h.client.Create(draft)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, rewound(content)); err == nil {
		err = h.env.Retry(ctx, func() error {
			err := file.Close()
			if hdfs.IsErrReplicating(err) {
				return fmt.Errorf("%w: %w", err, io.ErrUnexpectedEOF)
			}
			return err
		})
	}
	if err == nil {
		err = h.client.Rename(draft, key)
	}
	if err != nil {
		_ = h.client.Remove(draft) // The first error says more.
	}
	return err
}

// List takes only the prefix of a folder. It gives an empty folder the key of a marker.
func (h *hadoop) List(_ context.Context, prefix string) (keys []string, err error) {
	err = h.client.Walk(strings.TrimSuffix(prefix, "/"), func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		// A folder is visited just before what it holds.
		if last := len(keys) - 1; last >= 0 && keys[last] == path.Dir(name)+"/" {
			keys = keys[:last]
		}
		if info.IsDir() {
			name += "/"
		}
		if strings.HasPrefix(name, prefix) {
			keys = append(keys, name)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return keys, err
}

func (h *hadoop) Delete(_ context.Context, key string) error {
	if err := h.client.Remove(path.Clean(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
