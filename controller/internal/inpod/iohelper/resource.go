//go:build linux

package iohelper

import (
	"context"
	"fmt"
	"io"
	"os"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/kubectl"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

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
