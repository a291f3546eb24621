package records

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Cluster reads records with the caller's permissions. It is also the runner.Objects of their replay.
type Cluster struct {
	Kube   *store.Kube
	Config *config.Config
	Filter
	// Database is HOST:PORT, in place of the address in Config. It may be empty.
	Database string

	// ctx is kept because the engine's questions come with none.
	ctx     context.Context
	archive *archive.Archive
	answers map[engine.Need]engine.Answer
}

// Open prepares for reading. It makes no request.
func (c *Cluster) Open(ctx context.Context) (err error) {
	c.ctx, c.answers = ctx, map[engine.Need]engine.Answer{}
	if c.Config.Persistence != nil {
		c.archive, err = archive.OpenForReading(c.Config, c.Namespace, c.Database, c.Kube.Core().Secrets(c.Config.ArgoNamespace))
	}
	return err
}

// Close closes the connections to the archive.
func (c *Cluster) Close() {
	if c.archive != nil {
		c.archive.Close()
	}
}

// Each visits the finished workflows, of any instance ID.
func (c *Cluster) Each(visit Visitor) error {
	selector := api.LabelCompleted + "=true"
	if !c.Selector.Empty() {
		selector += "," + c.Selector.String()
	}
	_, err := c.Kube.EachWorkflow(c.ctx, c.Namespace, selector, store.Whole, func(o *store.Object) {
		r := decode(o.JSON)
		if !c.wants(r) {
			return
		}
		r.Damage = errors.Join(r.Damage, c.loadNodes(o.Key(), &r.Workflow.Status), c.listPods(&r))
		visit(r)
	})
	return err
}

func (c *Cluster) loadNodes(key store.Key, status *api.Status) error {
	if status.OffloadNodeStatusVersion == "" || c.archive == nil {
		return nil
	}
	nodes, err := c.archive.LoadNodes(c.ctx, key, status.OffloadNodeStatusVersion)
	if err != nil {
		return fmt.Errorf("reading its offloaded nodes: %w", err)
	}
	if nodes != nil {
		loaded := decode(fmt.Appendf(nil, `{"status": {"nodes": %s}}`, nodes))
		status.Nodes, status.OffloadNodeStatusVersion, err = loaded.Workflow.Status.Nodes, "", loaded.Damage
	}
	return err
}

// listPods leaves out the pods that the caller may not see.
func (c *Cluster) listPods(r *Record) error {
	wf := r.Workflow
	// The API server's cache will do, since the pods have ended.
	options := metav1.ListOptions{LabelSelector: labels.Set{api.LabelWorkflow: wf.Name}.String(), ResourceVersion: "0"}
	list, err := c.Kube.Core().Pods(wf.Namespace).List(c.ctx, options)
	if apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing its pods: %w", err)
	}
	for i := range list.Items {
		if p := &list.Items[i]; metav1.IsControlledBy(p, wf) {
			r.Pods = append(r.Pods, p)
		}
	}
	return nil
}

// EachArchived visits the archived workflows, without their pods.
func (c *Cluster) EachArchived(visit Visitor) error {
	if c.archive == nil {
		return errors.New("there is no archive: Argo's ConfigMap has no persistence")
	}
	// MySQL has no zero time.
	since := slices.MaxFunc([]time.Time{c.Since, time.Unix(1, 0)}, time.Time.Compare)
	return c.archive.Each(c.ctx, since, func(data []byte) {
		if r := decode(data); c.wants(r) {
			visit(r)
		}
	})
}

// maxAnswers bounds the objects that are remembered.
const maxAnswers = 200

// read gives an empty answer for what cannot be read, for whatever reason. The workflow is then not judged.
func (c *Cluster) read(need engine.Need) engine.Answer {
	answer, known := c.answers[need]
	if !known {
		if len(c.answers) == maxAnswers {
			clear(c.answers)
		}
		if answer = facts.Read(c.ctx, c.Kube, need.Namespace, need).Answer; answer.Err != "" {
			answer = engine.Answer{}
		}
		c.answers[need] = answer
	}
	return answer
}

// Template implements runner.Objects.
func (c *Cluster) Template(namespace string, ref plan.Ref) *api.WorkflowTemplate {
	if ref.Cluster {
		return c.read(engine.Need{Kind: engine.NeedClusterTemplate, Name: ref.Name}).Template
	}
	return c.read(engine.Need{Kind: engine.NeedTemplate, Namespace: namespace, Name: ref.Name}).Template
}

// ConfigMap implements runner.Objects.
func (c *Cluster) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return c.read(engine.Need{Kind: engine.NeedConfigMap, Namespace: namespace, Name: name}).ConfigMap
}

// Plugins implements runner.Objects. A replay needs none, since a plugin's answer is recorded.
func (c *Cluster) Plugins(string) []corev1.ConfigMap { return nil }
