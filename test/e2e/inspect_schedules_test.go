package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	everyOtherSecond = "schedules: ['@every 2s'], "
	yearly           = "schedules: ['@yearly'], "
	endsAtOnce       = "workflowSpec: {entrypoint: main, templates: [" + instant + "]}"
)

func restConfig(t *testing.T, kubeconfig string) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	rig.Check(t, err)
	return config
}

func (c *crons) add(name, labels, spec string) {
	_, err := c.api.Create(c.t.Context(), object("{apiVersion: %s, kind: CronWorkflow, metadata: {name: %s, labels: {%s}}, spec: {%s}}",
		api.APIVersion, name, labels, spec), metav1.CreateOptions{})
	rig.Check(c.t, err)
}

// awaitSchedule waits until what is said of a CronWorkflow, as "STATE REASON: MESSAGE | ...", has each of some parts.
func (c *crons) awaitSchedule(name string, parts ...string) (s controller.Schedule) {
	c.t.Helper()
	config, said := restConfig(c.t, cluster.Kubeconfig()), ""
	defer func() { c.t.Logf("%s: %s", name, said) }()
	rig.Await(c.t, fmt.Sprintf("%s to have %q", name, parts), func() bool {
		all, err := controller.ExplainSchedules(c.t.Context(), config, controller.ScheduleOptions{Namespace: c.Name, Name: name})
		rig.Check(c.t, err)
		s, said = all[0], all[0].State+" "
		for _, cause := range s.Causes {
			said += cause.Reason + ": " + cause.Message + " | "
		}
		if s.LastRun != nil {
			said += "last run " + string(s.LastRun.Phase)
		}
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(said, part) }) {
			time.Sleep(200 * time.Millisecond) // Each answer takes several requests.
			return false
		}
		return true
	})
	if s.Broken != (s.State == "Broken") {
		c.t.Errorf("%s is %+v", name, s)
	}
	return s
}

func TestEachReasonThatACronWorkflowDoesNotRunIsNamed(t *testing.T) {
	c := newCrons(t, sideBySide(t))
	cases := []struct{ name, labels, spec, want, detail string }{
		{"healthy", "team: a", everyOtherSecond + endsAtOnce, "Active last run Succeeded", ""},
		{"not-due", "team: a", yearly + endsAtOnce, "Active ", ""},
		{"suspended", "", everyOtherSecond + "suspend: true, timezone: Mars/Olympus, " + endsAtOnce, "Suspended Suspended: ", "SpecError"},
		{"schedule", "", "schedules: ['61 * * * *'], " + endsAtOnce, "Broken SpecError: ", "61 * * * * is malformed"},
		{"zone", "", yearly + "timezone: Mars/Olympus, " + endsAtOnce, "Broken SpecError: ", "Mars/Olympus"},
		{"never", "", "schedules: ['0 0 30 2 *'], " + endsAtOnce, "Broken NoDate: ", ""},
		{"stopped", "", everyOtherSecond + "stopStrategy: {expression: cronworkflow.succeeded >= 1}, " + endsAtOnce, "Stopped Stopped: ", "succeeded >= 1"},
		{"when-false", "", everyOtherSecond + "when: 1 == 2, " + endsAtOnce, "Active WhenFalse: ", "1 == 2"},
		{"when-broken", "", yearly + "when: '{{cronworkflow.nothing}} == 2', " + endsAtOnce, "Broken SubmissionError: ", "nothing"},
		{"forbid", "", everyOtherSecond + "concurrencyPolicy: Forbid, workflowSpec: {entrypoint: pause, templates: [" + pause + "]}", "Active Forbidden: ", "workflow forbid-"},
		{"template", "", yearly + "workflowSpec: {workflowTemplateRef: {name: gone}}", "Broken SpecError: ", "gone"},
		{"entrypoint", "", yearly + "workflowSpec: {entrypoint: other, templates: [" + instant + "]}", "Broken SpecError: ", "other"},
		{"refused", "", everyOtherSecond + "workflowMetadata: {labels: {a: 'b c'}}, " + endsAtOnce, "Broken SubmissionError: ", "b c"},
		{"instance", api.LabelInstanceID + ": other", everyOtherSecond + endsAtOnce, "Broken OtherInstance: ", `"other"`},
	}
	for _, each := range cases {
		c.add(each.name, each.labels, each.spec)
	}
	for _, each := range cases {
		c.awaitSchedule(each.name, each.want, each.detail)
	}
	if s := c.awaitSchedule("not-due"); len(s.Causes) > 0 || s.LastRun != nil || s.Next.YearDay() != 1 || s.Replica == "" {
		t.Errorf("one that is not due is %+v", s)
	}

	config := restConfig(t, cluster.Kubeconfig())
	some, err := controller.ExplainSchedules(t.Context(), config, controller.ScheduleOptions{Namespace: c.Name, Selector: "team=a"})
	if err != nil || len(some) != 2 || some[0].Name != "healthy" || some[0].LastRun == nil {
		t.Errorf("the selector gives %+v, %v", some, err)
	}
	if _, err := controller.ExplainSchedules(t.Context(), config, controller.ScheduleOptions{Namespace: c.Name, Name: "none"}); !apierrors.IsNotFound(err) {
		t.Errorf("a missing one gives %v", err)
	}

	// One who may read nothing else gets the same verdicts, except for that which takes the installation's settings.
	rig.Grant(t, cluster.Kube, c.Name, rbacv1.Subject{Kind: "User", Name: "reader"},
		rbacv1.PolicyRule{APIGroups: []string{api.Group}, Resources: []string{"cronworkflows"}, Verbs: []string{"list"}})
	config.Impersonate.UserName = "reader"
	rig.Await(t, "the reader's rights", func() bool {
		some, err = controller.ExplainSchedules(t.Context(), config, controller.ScheduleOptions{Namespace: c.Name})
		return err == nil
	})
	for _, each := range cases[:len(cases)-1] {
		s := some[slices.IndexFunc(some, func(s controller.Schedule) bool { return s.Name == each.name })]
		if !strings.HasPrefix(each.want, s.State) || each.name == "forbid" && len(s.Active) != 1 {
			t.Errorf("a reader is told %+v", s)
		}
	}

	_, err = cluster.Dynamic.Resource(client.Resource("workflowtemplates")).Namespace(c.Name).Create(t.Context(), object(
		"{apiVersion: %s, kind: WorkflowTemplate, metadata: {name: gone}, spec: {entrypoint: main, templates: [%s]}}", api.APIVersion, instant), metav1.CreateOptions{})
	rig.Check(t, err)
	c.awaitSchedule("template", "Active ")
}

func TestACronWorkflowsRefusedWritesAreQuoted(t *testing.T) {
	t.Run("quota", func(t *testing.T) {
		c := newCrons(t, sideBySide(t))
		const counted = "count/workflows.argoproj.io"
		quotas, none := cluster.Kube.CoreV1().ResourceQuotas(c.Name), corev1.ResourceList{counted: resource.MustParse("0")}
		_, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
		rig.Check(t, err)
		_, err = quotas.Patch(t.Context(), "full", types.MergePatchType, fmt.Appendf(nil, `{"status": {"hard": {%q: "0"}, "used": {%[1]q: "0"}}}`, counted), metav1.PatchOptions{}, "status")
		rig.Check(t, err)
		c.add("skips", "", everyOtherSecond+endsAtOnce)
		c.add("retries", "", everyOtherSecond+"startingDeadlineSeconds: 600, "+endsAtOnce)
		c.awaitSchedule("skips", "Broken SubmissionError: ", "exceeded quota")
		c.awaitSchedule("retries", "Broken WriteRefused: ", "exceeded quota")
		rig.Check(t, quotas.Delete(t.Context(), "full", metav1.DeleteOptions{}))
		c.awaitSchedule("skips", "Active last run Succeeded")
		c.awaitSchedule("retries", "Active last run Succeeded")
	})
	t.Run("webhook", func(t *testing.T) {
		c := newCrons(t, sideBySide(t))
		lift := c.RefuseCommits("not tonight")
		c.add("held", "", everyOtherSecond+endsAtOnce)
		c.awaitSchedule("held", "Broken WriteRefused: ", "not tonight")
		lift()
		c.awaitSchedule("held", "Active last run Succeeded")
	})
}

func TestACronWorkflowThatNoReplicaRunsSaysSo(t *testing.T) {
	fleet, c := cluster.Fleet(t), newCrons(t, cluster.Namespace(t))
	c.add("late", "", "schedules: ['@every 3s'], startingDeadlineSeconds: 1, "+endsAtOnce)
	c.awaitSchedule("late", "Active last run Succeeded")
	for _, replica := range fleet.Running() {
		replica.Kill()
	}
	c.add("new", "", "schedules: ['not a schedule'], "+endsAtOnce)
	c.awaitSchedule("new", "Broken SpecError: ", "malformed")
	c.awaitSchedule("late", "Overdue: ", "may be down")

	_, err := fleet.StartWith(t.Context(), "--namespaced", "--managed-namespace", "default")
	rig.Check(t, err)
	c.awaitSchedule("late", "Unmanaged: ", "runs only namespace default")
	cluster.RestartReplicas(t)
	rig.Await(t, "a missed time", func() bool {
		return slices.ContainsFunc(c.awaitSchedule("late", "Active last run Succeeded").Skipped, func(s controller.ScheduleSkip) bool { return s.Reason == "Missed" })
	})
}
