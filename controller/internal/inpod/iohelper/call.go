//go:build linux

package iohelper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/exechelper"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/kubectl"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// exitTerminated is the exit code of a step that was stopped.
const exitTerminated = 143

// storeError is a failure to reach artifacts, which ends a node in Error. Any other failure of a call is the step's own.
type storeError struct{ error }

// call carries out a template, delivers the verdict, and returns the exit code.
func (h *helper) call(stopping context.Context, c *job.Call) int {
	h.companion = exechelper.NewCompanion(c.MessagePath)
	podUID := h.companion.DeliverTo(c.Deliver)
	var log bytes.Buffer
	h.log = io.MultiWriter(h.log, &log)

	report := &wire.Report{Final: true, Verdict: &wire.Verdict{Phase: wire.Succeeded}}
	if err := h.runTemplate(stopping, c, podUID, report); err != nil {
		h.say("%v", err)
		report.Verdict = &wire.Verdict{Phase: wire.Failed, Message: exechelper.Brief(err.Error())}
		if _, ok := errors.AsType[storeError](err); ok {
			report.Verdict.Phase = wire.Errored
		}
	}
	if c.Log != nil {
		h.saveOwnLog(context.WithoutCancel(stopping), c, log.Bytes(), report)
	}
	h.companion.Deliver(stopping, report)
	switch {
	case report.Verdict.Phase == wire.Succeeded:
		return 0
	case stopping.Err() != nil:
		return exitTerminated
	}
	return wire.ExitOwnFailure
}

var errNoTemplate = errors.New("the job has no template")

// runTemplate does the work. It has a case for each of spec.TemplateTypes that calls out.
func (h *helper) runTemplate(ctx context.Context, c *job.Call, podUID string, report *wire.Report) error {
	switch {
	case c.Resource != nil:
		return h.runResource(ctx, c, podUID, report)
	case c.HTTP != nil:
		return h.runHTTP(ctx, c, report)
	case c.Data != nil:
		return h.runData(ctx, c.Data, report)
	case c.Plugin != nil:
		return h.runPlugin(ctx, c, report)
	}
	return errNoTemplate
}

func (h *helper) saveOwnLog(ctx context.Context, c *job.Call, log []byte, report *wire.Report) {
	store, err := h.storeOf(ctx, c.Log)
	if err == nil {
		err = h.put(ctx, store, c.Log.Key(), io.NewSectionReader(bytes.NewReader(log), 0, int64(len(log))))
	}
	if err == nil {
		err = h.finish(ctx, store, c.Log.Key())
	}
	if err == nil {
		report.Artifacts = []string{c.Log.Name}
	} else if report.Verdict.Phase == wire.Succeeded {
		message := fmt.Sprintf("output artifact %s: %v", c.Log.Name, err)
		report.Verdict = &wire.Verdict{Phase: wire.Errored, Message: exechelper.Brief(message)}
	}
}

// variables returns an environment for the expressions of a call.
func variables(typed map[string]any) expr.Env {
	now := time.Now()
	return expr.Env{Typed: typed, Now: now, Seed: uint64(now.UnixNano())}
}

// maxManifest bounds a manifest that comes from an artifact.
const maxManifest = 32 << 20

func (h *helper) runResource(ctx context.Context, c *job.Call, podUID string, report *wire.Report) (err error) {
	step := kubectl.Step{
		ResourceCall: *c.Resource, Workflow: c.Deliver.Workflow, WorkflowUID: c.Deliver.WorkflowUID,
		PodUID: podUID, Dir: h.scratchDir, Log: h.log,
	}
	if step.ManifestFrom != nil {
		manifest, err := h.readArtifact(ctx, step.ManifestFrom)
		if err != nil {
			return storeError{err}
		}
		step.Manifest = string(manifest)
	}
	report.Parameters, err = kubectl.Run(ctx, step)
	return err
}

func (h *helper) readArtifact(ctx context.Context, from *job.ManifestFrom) ([]byte, error) {
	const name = "manifest"
	if err := h.loadAll(ctx, []job.File{{Artifact: *from.Artifact, Volume: h.scratchDir, Within: name}}); err != nil {
		return nil, err
	}
	scratch, err := os.OpenRoot(h.scratchDir)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	content, done, err := openSection(scratch, name)
	if err != nil {
		return nil, err
	}
	defer done()
	if content.Size() > maxManifest {
		return nil, fmt.Errorf("artifact %s is over the limit of %d MiB for a manifest", from.Artifact.Name, maxManifest>>20)
	}
	return io.ReadAll(content)
}

func (h *helper) runData(ctx context.Context, d *job.Data, report *wire.Report) error {
	source := d.Source.ArtifactPaths
	store, err := h.storeOf(ctx, source)
	if err != nil {
		return storeError{err}
	}
	keys, found, err := h.listPaths(ctx, store, &source.Location)
	if err != nil {
		return storeError{fmt.Errorf("listing artifact %s: %w", source.Name, err)}
	}
	if !found && source.Key() != "" && !source.Optional {
		return fmt.Errorf("no key found below %s", source.Key())
	}
	var data any = slices.DeleteFunc(append([]string{}, keys...), isMarker)
	for i, step := range d.Transformation {
		if step.Expression == "" {
			continue
		}
		if data, err = expr.Eval(step.Expression, variables(map[string]any{"data": data})); err != nil {
			return fmt.Errorf("transformation %d: %w", i, err)
		}
	}
	result, err := json.Marshal(data)
	if err == nil {
		report.Result = new(string(result))
	}
	return err
}

// listPaths lists the keys below a location, as Argo does in that kind of store. found is false only for a folder that
// does not exist: a prefix that matches nothing gives an empty list.
func (h *helper) listPaths(ctx context.Context, store driver.Store, l *storage.Location) (keys []string, found bool, err error) {
	key := l.Key()
	if listsByPrefix(l) || l.ByPlugin() {
		_, keys, err = h.list(ctx, store, key)
		if l.GCS != nil && !isMarker(key) && slices.Contains(keys, key) {
			keys = []string{key}
		}
		return keys, true, err
	}
	if _, keys, err = h.list(ctx, store, folderPrefixes(l)...); err != nil || len(keys) > 0 || l.S3 == nil {
		return keys, len(keys) > 0, err
	}
	// In S3, a key that names an object counts as an empty folder.
	_, keys, err = h.list(ctx, store, key)
	return nil, slices.Contains(keys, key), err
}
