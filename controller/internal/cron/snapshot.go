package cron

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

// readCron returns the newest known version, or nil if there is none. Only a live read can condemn a held workflow.
func (p *pass) readCron(ctx context.Context) (snapshot *store.Object, err error) {
	snapshot, p.children = p.Cache.view(p.key)
	if !p.wary && (snapshot != nil || !slices.ContainsFunc(p.children.sorted(), func(c child) bool { return c.held })) {
		return snapshot, nil
	}
	snapshot, err = p.API.Get(ctx, store.CronWorkflows, p.key.Namespace, p.key.Name)
	if apierrors.IsNotFound(err) || err == nil && snapshot.UID != p.key.UID {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the CronWorkflow: %w", err)
	}
	return snapshot, nil
}

// prepare gathers all that a decision is made from.
func (p *pass) prepare(ctx context.Context, snapshot *store.Object) (*decision, error) {
	written, stored := decode(snapshot)
	cron, faults := plan.ReadCron(&snapshot.ObjectMeta, written, p.Zone, p.Env.Config().Settings)
	d := &decision{record: stored, cron: cron, children: p.children, now: p.Env.Now(), since: p.since, upSince: p.UpSince}

	var unread error
	inner := cron.CheckWorkflow(p.Env.Config(), func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		template, err := p.readTemplate(ctx, ref)
		if err != nil {
			unread = fmt.Errorf("reading %s: %w", ref, err)
		}
		return template, true
	})
	if unread != nil {
		return nil, unread
	}
	faults = append(faults, inner...)
	if errs := faults.Errors(); len(errs) > 0 {
		d.fault = errs.Error()
	} else {
		d.warning = plan.AddWarnings("", faults.Warnings())
	}
	return d, p.readChildren(ctx, d)
}

// readTemplate returns nil for a template that no workflow could use.
func (p *pass) readTemplate(ctx context.Context, ref plan.Ref) (*api.WorkflowTemplate, error) {
	resource, namespace := store.WorkflowTemplates, p.key.Namespace
	if ref.Cluster {
		resource, namespace = store.ClusterWorkflowTemplates, ""
	}
	o := p.Env.Template(resource, namespace, ref.Name)
	if o == nil {
		if !isName(ref.Name) {
			return nil, nil
		}
		var err error
		if o, err = p.API.Get(ctx, resource, namespace, ref.Name); apierrors.IsNotFound(err) || store.Refused(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	template := &api.WorkflowTemplate{}
	return template, json.Unmarshal(o.JSON, template)
}

// maxUnknown bounds the reads for entries of status.active that the cache has not seen, since anybody may have written
// them. The rest are taken to be gone. One that does run is put back on the list when the watch brings it.
const maxUnknown = 100

// readChildren reads live each child that the record would change for, or a slot be skipped for,
// on a cache's word. Coming after the snapshot, such a read cannot be older than the record.
func (p *pass) readChildren(ctx context.Context, d *decision) error {
	var unsure []store.Key
	for _, c := range p.children.sorted() {
		if d.isStranger(c) || p.wary && c.held && !d.lists(c.key.UID) {
			unsure = append(unsure, c.key)
		}
	}
	decisive := p.wary || d.cron.ConcurrencyPolicy == spec.Forbid && d.isDue(d.next())
	unknown := 0
	for _, ref := range d.Active {
		c, known := p.children[ref.UID]
		if !known {
			unknown++
		}
		if !known && unknown <= maxUnknown || known && (decisive || c.version() < store.VersionOf(ref.ResourceVersion)) {
			unsure = append(unsure, store.Key{Namespace: p.key.Namespace, Name: ref.Name, UID: ref.UID})
		}
	}
	for _, key := range unsure {
		if delete(p.children, key.UID); !isName(key.Name) {
			continue
		}
		switch wf, err := p.API.Get(ctx, store.Workflows, key.Namespace, key.Name); {
		case err == nil && wf.UID == key.UID && parentOf(wf) == p.key:
			p.found(wf)
		case err == nil || apierrors.IsNotFound(err):
			p.Cache.childGone(key.UID)
		default:
			return fmt.Errorf("reading workflow %s: %w", key.Name, err)
		}
	}
	return nil
}

// found records a child that a request returned.
func (p *pass) found(wf *store.Object) child {
	// The watch would never tell of the end of one that has lost the label.
	if wf.Labels[api.LabelCronWorkflow] != "" {
		p.Cache.childRead(wf)
	}
	p.children[wf.UID] = childOf(wf)
	return p.children[wf.UID]
}

// isName reports whether text that a user wrote can stand in a request's path.
func isName(text string) bool { return text != "" && len(content.IsPathSegmentName(text)) == 0 }
