//go:build linux

package iohelper

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/exechelper"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// delete deletes the artifacts. It goes on after a refusal, which may concern only one of them. It gives up once a
// store has been down through all its retries.
func (h *helper) delete(ctx context.Context, artifacts []storage.Artifact) job.Deletion {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	errs := eachOf(len(artifacts), func(i int) error {
		err := h.deleteOne(ctx, &artifacts[i])
		if driver.Down(err) {
			giveUp()
		}
		return err
	})
	var d job.Deletion
	for i, err := range errs {
		if err == nil {
			h.say("deleted %s", describe(&artifacts[i].Location))
			d.Done += "1"
			continue
		}
		d.Done += "0"
		if !errors.Is(err, context.Canceled) {
			cause := "deleting " + artifacts[i].Key() + ": " + err.Error()
			h.say("%s", cause)
			d.Error = cmp.Or(d.Error, exechelper.Brief(cause))
		}
	}
	return d
}

// deleteOne deletes an artifact's object or, if it may be a folder, the objects below its key. A plugin deletes its own
// folders.
func (h *helper) deleteOne(ctx context.Context, a *storage.Artifact) error {
	store, err := h.storeOf(ctx, a)
	if err != nil {
		return err
	}
	if strings.Trim(cleaned(a.Key()), "/") == "" {
		return errors.New("it has no key of its own")
	}
	var keys []string
	if a.Unpacked() && !a.ByPlugin() {
		if _, keys, err = h.list(ctx, store, folderPrefixes(&a.Location)...); err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		keys = objectKeys(&a.Location)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtATime)
	for _, key := range keys {
		group.Go(func() error {
			if err := h.Retry(ctx, func() error { return store.Delete(ctx, key) }); !errors.Is(err, driver.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
