package pod

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// usersIn lists the users that a pod names, in the order of its containers.
func usersIn(p *corev1.Pod) string {
	var users []string
	for c := range allContainers(&p.Spec) {
		if user, _ := userOf(&p.Spec, c); user != nil {
			users = append(users, fmt.Sprint(c.Name, "=", *user))
		}
	}
	return strings.Join(users, " ")
}

func TestEveryHelperCanLeaveItsUserToTheCluster(t *testing.T) {
	pods := map[string]*corev1.Pod{}
	for _, template := range []string{
		withOutput, withOutput + "executor: {serviceAccountName: a}", plain + vaultInput + vaultOutput,
		plain + vaultInput + "securityContext: {runAsNonRoot: true}",
		"http: {url: u}", "plugin: {p: {}}", "resource: {action: get}\n" + vaultInput,
		"data: {source: {artifactPaths: {name: a, " + inVault + "}}}",
	} {
		r := pluginRequest(t, template, "")
		r.Plugins = []spec.ExecutorPlugin{*decode[spec.ExecutorPlugin](t,
			"spec: {sidecar: {container: {name: p, ports: [{containerPort: 1}]}}}")}
		pods[template] = build(t, r).Pod
	}
	r := pluginRequest(t, plain, "")
	collector, err := ArtifactGCPod(r.Workflow, r.Spec, r.Config, "gc", storage.GC{PodMetadata: &storage.PodMetadata{}},
		[]storage.Artifact{*decode[storage.Artifact](t, "{name: a, "+inVault+"}")})
	if pods["collector"] = collector; err != nil {
		t.Fatal(err)
	}
	for name, p := range pods {
		users, ok := DefaultUsersOf(p)
		if named := usersIn(p); !ok || named == "" || strings.Contains(named, "=-") || usersIn(users.Unnamed()) != "" || users.Preferred.Annotations[annotationDefaultUsers] != "" {
			t.Errorf("%s\nnames %q, and has default users: %t", name, named, ok)
		}
	}
}

func TestAUserThatSomebodyNamedIsKept(t *testing.T) {
	for _, template := range []string{
		plain + vaultInput + "securityContext: {runAsUser: 8737}",
		"container: {command: [a], securityContext: {runAsUser: 0}}\ninputs: {artifacts: [{name: a, path: /a, raw: {data: d}}]}",
		withOutput + "podSpecPatch: 'initContainers: [{name: init, securityContext: {runAsUser: 8737}}]'",
	} {
		if _, ok := DefaultUsersOf(build(t, pluginRequest(t, template, "")).Pod); ok {
			t.Errorf("%s\nhas default users", template)
		}
	}
}

func TestWhichUsersAreTried(t *testing.T) {
	both := func(user string) string { return vault + "=" + user + " init=" + user }
	for name, c := range map[string]struct {
		admit func(*corev1.PodSpec)
		want  []string
	}{
		"users are open": {func(*corev1.PodSpec) {}, []string{"init=0", both("8737"), ""}},
		"the pod gets one": {func(s *corev1.PodSpec) {
			s.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(5))}
		}, []string{""}},
		"only the step gets one": {func(s *corev1.PodSpec) {
			s.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(5))}
		}, []string{both("5"), ""}},
		"root is forbidden": {func(s *corev1.PodSpec) {
			s.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true)}
		}, []string{both("8737"), ""}},
	} {
		users, _ := DefaultUsersOf(build(t, pluginRequest(t, plain+vaultInput, "")).Pod)
		admitted := users.Unnamed()
		c.admit(&admitted.Spec)
		var got []string
		for _, choice := range users.Choices(admitted) {
			got = append(got, usersIn(choice))
		}
		t.Run(name, func(t *testing.T) { same(t, got, c.want) })
	}
}
