package reconciler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/migrate/takeover"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// loaded is one snapshot of a workflow, decoded, with the edits that its next commit will store.
type loaded struct {
	snapshot *store.Object
	doc      *store.Document
	// wf is doc.Workflow.
	wf     *api.Workflow
	cfg    *config.Config
	engine *engine.Run
	index  *fence.PodIndex
	// offloaded says that the nodes are stored in the database.
	offloaded bool
	// endingForSize says that the workflow may use the room that is kept for its end. It stays set while the engine ends it.
	endingForSize bool

	// storedChanges is what engine.Changes was when the engine was loaded, or at the last commit since.
	storedChanges int
	// origin is rewritten from when the workflow is mended or converted until that is committed.
	origin origin
	// needsCheckpoint asks for a commit even if nothing is edited, since every commit writes a checkpoint.
	needsCheckpoint bool
	// events wait for the next commit.
	events []Event
}

// edited reports whether the spec or status differs from the stored one.
func (w *loaded) edited() bool { return w.origin == rewritten || w.engine.Changes() != w.storedChanges }

// addEvents takes the events of a decision that w.engine has made.
func (w *loaded) addEvents(events []engine.Event, pods fence.Pods) {
	for _, event := range events {
		var about *corev1.Pod
		if event.Node != nil && event.Node.Type.RunsPod() {
			about = pods.ByName[w.wf.PodName(event.Node)]
		}
		w.events = append(w.events, eventAbout(event, about))
	}
}

// markOversize makes the workflow end for its size.
func (w *loaded) markOversize(cause error) {
	w.engine.MarkOversize(cause.Error())
	w.endingForSize = true
}

// convert makes a workflow of Argo's, which has the given pods, fit for the engine.
func (w *loaded) convert(ctx context.Context, reader store.Reader, pods []*corev1.Pod) error {
	if err := takeover.Convert(ctx, reader, w.index, pods); err != nil {
		return err
	}
	w.loadEngine(rewritten)
	w.index.Reload()
	return nil
}

// committed takes the reply to a commit, and returns the events that were waiting for it.
func (w *loaded) committed(stored *store.Object) []Event {
	events := w.events
	w.snapshot, w.wf.ObjectMeta, w.events = stored, *stored.DeepCopy(), nil
	w.storedChanges, w.origin, w.needsCheckpoint = w.engine.Changes(), asStored, false
	w.index.Reload()
	return events
}

// An origin says whether a workflow that the engine is given is the stored one. The engine counts every later edit itself.
type origin bool

const (
	asStored  origin = false
	rewritten origin = true
)

func (w *loaded) loadEngine(from origin) {
	w.engine = engine.Load(w.wf, w.cfg)
	w.storedChanges, w.origin = w.engine.Changes(), from
	w.endingForSize = w.engine.Oversize() != ""
}

// A codec decodes and encodes workflows, and fetches and saves their nodes if those are offloaded to the database.
type codec struct {
	cfg      *config.Config
	offloads store.Offloads
	// hung is Options.Hung.
	hung func(store.Key) bool
}

// databaseError says that offloaded nodes could not be read or saved, which keeps their workflow from being written.
type databaseError struct{ error }

func (e databaseError) Unwrap() error { return e.error }

// load decodes a snapshot for the owner that has the given stamp.
func (c codec) load(ctx context.Context, snapshot *store.Object, from origin, owner fence.Stamp) (*loaded, error) {
	doc := c.decodeInline(snapshot)
	version := doc.Workflow.Status.OffloadNodeStatusVersion
	if version != "" {
		var nodes []byte
		if c.cfg.Persistence != nil {
			var err error
			if nodes, err = c.offloads.LoadNodes(ctx, snapshot.Key(), version); err != nil {
				return nil, databaseError{fmt.Errorf("reading offloaded nodes: %w", err)}
			}
		}
		// Missing nodes end the workflow. If they are missing only because the snapshot is stale, that commit is refused.
		doc.Restore(nodes)
	}
	// A held workflow gets here only once its CronWorkflow has recorded it. Its first commit removes the hold.
	delete(doc.Workflow.Labels, api.LabelHeld)
	w := &loaded{snapshot: snapshot, doc: doc, wf: doc.Workflow, cfg: c.cfg, offloaded: version != ""}
	w.loadEngine(from)
	w.index = fence.NewPodIndex(w.wf, owner)
	return w, nil
}

// decode returns a snapshot as the engine would first see it, for a caller that will not run it.
func (c codec) decode(ctx context.Context, snapshot *store.Object) (*store.Document, error) {
	w, err := c.load(ctx, snapshot, asStored, fence.Stamp{})
	if err != nil {
		return nil, err
	}
	return w.doc, nil
}

// decodeInline leaves offloaded nodes out. It takes a workflow that has hung in this process as labelled so, since
// the write of that label may have been refused.
func (c codec) decodeInline(snapshot *store.Object) *store.Document {
	if c.hung != nil && c.hung(snapshot.Key()) {
		snapshot = &store.Object{ObjectMeta: *snapshot.DeepCopy(), JSON: snapshot.JSON}
		metav1.SetMetaDataLabel(&snapshot.ObjectMeta, api.LabelHung, string(snapshot.UID))
	}
	return store.Decode(snapshot)
}

// encode returns the workflow to write, and first offloads its nodes if they no longer fit.
func (c codec) encode(ctx context.Context, w *loaded) (store.Encoding, error) {
	allowed := c.cfg.Persistence.Offloads()
	// Nodes that have not fitted once are not compressed again for every commit.
	if !allowed || !w.offloaded && !c.cfg.Upkeep.AlwaysOffload {
		encoding, err := w.doc.Encode()
		if err != nil {
			return encoding, fatalError{err}
		}
		if !allowed || encoding.Oversize() == nil {
			return encoding, nil
		}
	}
	w.offloaded = true
	return w.doc.EncodeOffloaded(func(nodes []byte) (string, error) {
		version, err := c.offloads.SaveNodes(ctx, w.snapshot.Key(), nodes)
		if err != nil {
			return "", databaseError{fmt.Errorf("offloading nodes: %w", err)}
		}
		return version, nil
	})
}
