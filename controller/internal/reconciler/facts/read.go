package facts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/store"
)

// TemplateResources has the resource of each need for a template.
var TemplateResources = map[engine.NeedKind]store.Resource{
	engine.NeedTemplate:        store.WorkflowTemplates,
	engine.NeedClusterTemplate: store.ClusterWorkflowTemplates,
}

// A Reply is what came of one need.
type Reply struct {
	engine.Answer
	// Report is set for an engine.NeedReport that found one.
	Report *wire.Report
}

// Read answers a need for an object by a live read. namespace is the workflow's.
func Read(ctx context.Context, reader store.Reader, namespace string, need engine.Need) (r Reply) {
	namespace = cmp.Or(need.Namespace, namespace)
	if need.Kind == engine.NeedPlugins {
		list, err := reader.ListPlugins(ctx, namespace)
		r = ReplyOf(err)
		r.ConfigMaps = list
		return r
	}
	if len(content.IsPathSegmentName(need.Name)) > 0 || need.Name == "" {
		return notFound
	}
	var err error
	switch need.Kind {
	case engine.NeedConfigMap:
		r.ConfigMap, err = reader.GetConfigMap(ctx, namespace, need.Name)
	case engine.NeedServiceAccount:
		r.Account, err = reader.GetServiceAccount(ctx, namespace, need.Name)
	case engine.NeedReport:
		r.Report, _, err = store.GetReport(ctx, reader, namespace, need.Name)
		r.NotFound = r.Report == nil
	default:
		if need.Kind == engine.NeedClusterTemplate {
			namespace = ""
		}
		var template *store.Object
		if template, err = reader.Get(ctx, TemplateResources[need.Kind], namespace, need.Name); err == nil {
			r = TemplateReply(template)
		}
	}
	switch {
	case err == nil:
		return r
	case apierrors.IsNotFound(err):
		return notFound
	}
	// A missing permission is usually waited for, but not these two. Most pods do well without their service account being
	// read, and a namespaced installation will never be allowed to read cluster templates.
	optional := need.Kind == engine.NeedServiceAccount || need.Kind == engine.NeedClusterTemplate
	r = ReplyOf(err)
	r.Permanent = r.Permanent || optional && apierrors.IsForbidden(err)
	return r
}

var notFound = Reply{Answer: engine.Answer{NotFound: true}}

// TemplateReply decodes a WorkflowTemplate or a ClusterWorkflowTemplate.
func TemplateReply(o *store.Object) Reply {
	template := &api.WorkflowTemplate{}
	if err := json.Unmarshal(o.JSON, template); err != nil {
		return Reply{Answer: engine.Answer{Err: fmt.Sprintf("decoding template %s: %v", o.Name, err), Permanent: true}}
	}
	return Reply{Answer: engine.Answer{Template: template}}
}

// ReplyOf returns the reply to a need whose request ended with err, which may be nil.
func ReplyOf(err error) Reply {
	if err == nil {
		return Reply{}
	}
	return Reply{Answer: engine.Answer{Err: store.Cause(err), Permanent: store.Permanent(err)}}
}
