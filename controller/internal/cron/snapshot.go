package cron

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

// readCron returns the newest known version of the CronWorkflow, or nil if it is gone, and sets r.children.
// The held workflows of a CronWorkflow that is gone get deleted, so the cache's word is not enough for that.
func (r *reconcile) readCron(ctx context.Context) (snapshot *store.Object, err error) {
	snapshot, r.children = r.Cache.view(r.key)
	if !r.retrying && (snapshot != nil || !slices.ContainsFunc(r.children.sorted(), func(c child) bool { return c.held })) {
		return snapshot, nil
	}
	snapshot, err = r.API.Get(ctx, store.CronWorkflows, r.key.Namespace, r.key.Name)
	if apierrors.IsNotFound(err) || err == nil && snapshot.UID != r.key.UID {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the CronWorkflow: %w", err)
	}
	return snapshot, nil
}

// prepare gathers all that a decision is made from.
func (r *reconcile) prepare(ctx context.Context, snapshot *store.Object, ownedSince time.Time) (*decision, error) {
	written, stored := decode(snapshot)
	cron, faults := plan.ReadCron(&snapshot.ObjectMeta, written, r.Zone, r.Env.Config().Settings)
	d := &decision{record: stored, cron: cron, children: r.children, now: r.Env.Now(), ownedSince: ownedSince, upSince: r.UpSince}

	var readErr error
	workflowFaults := cron.CheckWorkflow(r.Env.Config(), func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		template, err := r.readTemplate(ctx, ref)
		if err != nil {
			readErr = fmt.Errorf("reading %s: %w", ref, err)
		}
		return template, true
	})
	if readErr != nil {
		return nil, readErr
	}
	faults = append(faults, workflowFaults...)
	if errs := faults.Errors(); len(errs) > 0 {
		d.specError = errs.Error()
	} else {
		d.specWarning = plan.AddWarnings("", faults.Warnings())
	}
	return d, r.readChildren(ctx, d)
}

// readTemplate returns nil for a template that no workflow could use.
func (r *reconcile) readTemplate(ctx context.Context, ref plan.Ref) (*api.WorkflowTemplate, error) {
	resource, namespace := store.WorkflowTemplates, r.key.Namespace
	if ref.Cluster {
		resource, namespace = store.ClusterWorkflowTemplates, ""
	}
	r.Cache.usesTemplate(r.key, types.NamespacedName{Namespace: namespace, Name: ref.Name})
	o := r.Env.Template(resource, namespace, ref.Name)
	if o == nil {
		if !isName(ref.Name) {
			return nil, nil
		}
		var err error
		o, err = r.API.Get(ctx, resource, namespace, ref.Name)
		if apierrors.IsNotFound(err) || store.Refused(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	template := &api.WorkflowTemplate{}
	return template, json.Unmarshal(o.JSON, template)
}

// maxUnknown bounds the reads for entries of status.active that the cache has not seen, since anybody may have written
// the list. Further entries are taken to be gone. One that does run is put back on the list when the watch brings it.
const maxUnknown = 100

// readChildren reads from the API server each child about which a stale cache could mislead the decision.
// These reads come after the snapshot's, so they cannot be older than the record.
func (r *reconcile) readChildren(ctx context.Context, d *decision) error {
	// A child that seems to run unlisted may have finished and been counted already.
	var unsure []store.Key
	for _, c := range r.children.sorted() {
		if d.isUnlisted(c) || r.retrying && c.held && !d.isActive(c.key.UID) {
			unsure = append(unsure, c.key)
		}
	}
	// Under Forbid, a due workflow is skipped if any is active, so that has to be certain.
	readAll := r.retrying || d.cron.ConcurrencyPolicy == spec.Forbid && d.isDue(d.next())
	unknown := 0
	for _, ref := range d.Active {
		c, known := r.children[ref.UID]
		if !known {
			unknown++
		}
		if !known && unknown <= maxUnknown || known && (readAll || c.version() < store.VersionOf(ref.ResourceVersion)) {
			unsure = append(unsure, store.Key{Namespace: r.key.Namespace, Name: ref.Name, UID: ref.UID})
		}
	}
	for _, key := range unsure {
		delete(r.children, key.UID)
		if !isName(key.Name) {
			continue
		}
		switch wf, err := r.API.Get(ctx, store.Workflows, key.Namespace, key.Name); {
		case err == nil && wf.UID == key.UID && parentOf(wf) == r.key:
			r.noteChild(wf)
		case err == nil || apierrors.IsNotFound(err):
			r.Cache.childGone(key.UID)
		default:
			return fmt.Errorf("reading workflow %s: %w", key.Name, err)
		}
	}
	return nil
}

// noteChild records a child that a request returned.
func (r *reconcile) noteChild(wf *store.Object) {
	// The watch does not cover one that has lost the label, so the cache would keep it for ever.
	if wf.Labels[api.LabelCronWorkflow] != "" {
		r.Cache.childRead(wf)
	}
	r.children[wf.UID] = childOf(wf)
}

// isName reports whether text that a user wrote can stand in a request's path.
func isName(text string) bool { return text != "" && len(content.IsPathSegmentName(text)) == 0 }
