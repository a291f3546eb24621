package schedules

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

// templates reads each template once, however many CronWorkflows use it.
type templates struct {
	kube *store.Kube
	read map[templateKey]templateReply
}

// A templateKey has no namespace for a ClusterWorkflowTemplate.
type templateKey struct{ namespace, name string }

type templateReply struct {
	template *api.WorkflowTemplate
	err      error
}

func (t templates) get(ctx context.Context, namespace string, ref plan.Ref) templateReply {
	resource := store.WorkflowTemplates
	if ref.Cluster {
		resource, namespace = store.ClusterWorkflowTemplates, ""
	}
	key := templateKey{namespace, ref.Name}
	if reply, known := t.read[key]; known {
		return reply
	}
	var reply templateReply
	object, err := t.kube.Get(ctx, resource, namespace, ref.Name)
	if reply.err = err; err == nil {
		reply.template = &api.WorkflowTemplate{}
		reply.err = json.Unmarshal(object.JSON, reply.template)
	}
	t.read[key] = reply
	return reply
}

// check returns the faults of a workflowSpec. The replicas' settings, such as workflowDefaults, may mend any but a missing
// template. So the others count only until a replica has judged the CronWorkflow.
func (t templates) check(ctx context.Context, c *plan.Cron, cfg *config.Config) plan.Faults {
	missing, unread := false, false
	faults := c.CheckWorkflow(cfg, func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		reply := t.get(ctx, c.Meta.Namespace, ref)
		notFound := apierrors.IsNotFound(reply.err)
		missing, unread = missing || notFound, unread || reply.err != nil && !notFound
		return reply.template, true
	})
	judged := c.Meta.Annotations[api.AnnotationLastSchedule] != ""
	if unread || judged && !missing {
		return nil
	}
	return faults
}
