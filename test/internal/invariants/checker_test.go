package invariants

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/api"
)

func version(phase api.Phase, completed string, n api.Node) *api.Workflow {
	n.ID, n.Type = "n", api.TypePod
	return &api.Workflow{
		ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "w", Labels: map[string]string{api.LabelCompleted: completed}},
		Status:     api.Status{Phase: phase, Nodes: map[string]*api.Node{"n": &n}},
	}
}

func TestEachBrokenPromiseIsSeen(t *testing.T) {
	done, open := api.Node{Phase: api.Failed}, api.Node{Phase: api.Pending}
	running, failed := version(api.Running, "false", done), version(api.Failed, "true", done)
	leadsTo := func(phase api.Phase, retried bool) *api.Workflow {
		wf := version(api.Running, "false", api.Node{Phase: api.Failed, Children: []string{"next"}})
		wf.Status.Nodes["next"] = &api.Node{ID: "next", Phase: phase}
		if retried {
			wf.Annotations = map[string]string{api.AnnotationFinished: "true"}
		}
		return wf
	}
	cutLoose := leadsTo(api.Succeeded, false)
	cutLoose.Status.Nodes["n"].Children = nil
	for _, c := range []struct {
		before, after *api.Workflow
		pods          []types.UID
		want          string
	}{
		{running, version(api.Running, "false", open), nil, "a finished node changed"},
		{running, version(api.Running, "false", api.Node{Phase: api.Failed, Message: "later"}), nil, "a finished node changed"},
		{failed, running, nil, "the finished status changed"},
		{version(api.Running, "false", open), version(api.Failed, "true", open), nil, "still Pending"},
		{running, failed, []types.UID{"a", "b"}, "ran 2 pods"},
		{running, version(api.Running, "false", api.Node{Phase: api.Failed, Children: []string{"next"}}), []types.UID{"a"}, ""},
		{leadsTo(api.Pending, false), running, nil, "a finished node changed"},
		{leadsTo(api.Succeeded, true), cutLoose, nil, "a finished node changed"},
		{leadsTo(api.Pending, true), running, nil, ""},
		{failed, version("", "", open), []types.UID{"a", "b"}, ""},
	} {
		w := New()
		w.seeWorkflow(watch.Added, c.before, time.Now())
		w.seeWorkflow(watch.Modified, c.after, time.Now())
		for _, uid := range c.pods {
			p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid, OwnerReferences: []metav1.OwnerReference{{UID: "w"}}}}
			p.Annotations = map[string]string{api.AnnotationNodeName: "n"}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			w.seePod(watch.Added, p, time.Now())
		}
		if got := strings.Join(w.Faults(), "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("got faults %q, want %q", got, c.want)
		}
	}
}

func TestOnlyAnOldClientsRetryMayReopenATemplate(t *testing.T) {
	ended := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		phase   api.Phase
		started time.Time
		run     string
		allowed bool
	}{
		"Argo 3.5":                 {api.Running, ended, "", true},
		"Argo 4.1":                 {"", ended, "", false},
		"a kept start time":        {api.Running, ended.Add(-time.Second), "", false},
		"Kubeflow, on a brief run": {api.Running, ended, "run", false},
	} {
		before, after := version(c.phase, "", api.Node{Phase: api.Succeeded}), version(api.Running, "false", api.Node{Phase: api.Running})
		before.Status.Nodes["n"].Type, after.Status.Nodes["n"].Type = api.TypeDAG, api.TypeDAG
		before.Annotations = map[string]string{api.AnnotationFinished: api.Ending{At: ended}.String()}
		before.Status.StartedAt, before.Labels["pipeline/runid"] = metav1.NewTime(c.started), c.run
		if faults := Broken(before, after); (len(faults) == 0) != c.allowed {
			t.Errorf("%s: got faults %q", name, faults)
		}
	}
}
