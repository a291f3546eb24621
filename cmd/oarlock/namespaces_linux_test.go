package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/locate"
)

func TestManifestsTakesEitherNameForTheInstallation(t *testing.T) {
	render := func(args ...string) (string, int) {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(append([]string{"manifests", "--skip-crds"}, args...))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		code := execute(t.Context(), root)
		return out.String(), code
	}
	for _, flag := range []string{"-n", "--oarlock-namespace"} {
		if text, code := render(flag, "ours"); code != 0 || !strings.Contains(strings.ReplaceAll(text, `"`, ""), "namespace: ours") {
			t.Errorf("%s gives exit code %d, and\n%.500s", flag, code, text)
		}
	}
	if _, code := render("-n", "a", "--oarlock-namespace", "b"); code != exitBadInput {
		t.Errorf("two namespaces give exit code %d", code)
	}
}

// install makes what commands know an installation by.
func (p *patient) install(namespace string, shards int, args string) {
	p.create(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: oarlock, namespace: %s}, data: {%s: "%d"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: oarlock-controller, namespace: %[1]s}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: controller, image: oarlock, command: [oarlock-controller],
    env: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}],
    args: ["--namespace=$(POD_NAMESPACE)", --etcd-auto-tls, %[4]s]}]}}}}`, namespace, install.ShardsKey, shards, args))
}

// says checks a command's exit code, and that its output has some words.
func (p *patient) says(line string, code int, words ...string) {
	p.t.Helper()
	args := strings.Fields(line)
	got, stdout, stderr := p.oarlock(args[0], args[1:]...)
	if got != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(stdout+stderr, word) }) {
		p.t.Errorf("%s: want exit code %d and %q, got %d and\n%s%s", line, code, words, got, stdout, stderr)
	}
}

func (p *patient) expectArgo(locator locate.Locator, want locate.Argo) {
	p.t.Helper()
	var err error
	locator.Client, err = kubeclient.New(p.RESTConfig(), nil)
	must(p.t, err)
	if got := locator.Argo(p.t.Context()); got != want {
		p.t.Errorf("found %+v, want %+v", got, want)
	}
}

func TestCommandsFindTheInstallationAndItsSettings(t *testing.T) {
	p := newPatient(t)
	const usual = install.ArgoConfigMap
	p.namespaces("argo", "ci", "second", "team", "settings")
	p.expectArgo(locate.Locator{}, locate.Argo{Namespace: "argo", ConfigMap: usual})
	p.create(tunedArgo)
	argos := locate.Argo{Namespace: "argo", ConfigMap: "mine", Version: "3.7.18"}
	p.expectArgo(locate.Locator{}, argos)

	// The installation in the default namespace wins, and one with no settings goes by Argo's.
	p.install("ci", 2, "--configmap="+usual)
	p.says("shards -o json", 0, `"shard": 3`)
	p.expectArgo(locate.Locator{Namespace: "ci"}, argos)
	p.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + usual + `, namespace: ci}, data: {parallelism: "1"}}`)
	p.expectArgo(locate.Locator{Namespace: "ci"}, locate.Argo{Namespace: "ci", ConfigMap: usual})
	p.expectArgo(locate.Locator{Namespace: "ci", Given: locate.Argo{Namespace: "argo"}}, argos)

	must(t, p.kube.CoreV1().ConfigMaps(install.DefaultNamespace).Delete(t.Context(), install.ConfigMap, metav1.DeleteOptions{}))
	const usingCI = "Using the installation in namespace ci."
	p.says("shards", 0, usingCI)
	p.says("shards -n team", 0, usingCI)
	p.says("shards -n ci", 0, "SHARD")
	p.says("shards -n misspelt", exitFailed)
	p.says("release --undo", 0, usingCI)
	p.says("release --undo -n ci", 0)
	for _, line := range []string{"release", "reshard 4", "drain replica-0", "adopt team", "return team", "rotate gossip"} {
		p.says(line+" -n team", exitBadInput, "give --oarlock-namespace ci")
		p.says(line+" -n team --oarlock-namespace ci", exitBadInput, "and no -n")
	}

	// After an uninstall, release is for what that has left.
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: install.LeaseName(0)}, Spec: coordinationv1.LeaseSpec{AcquireTime: new(metav1.NowMicro())}}
	install.Scope{Shards: 1}.Record(lease)
	leases := p.kube.CoordinationV1().Leases(install.DefaultNamespace)
	_, err := leases.Create(t.Context(), lease, metav1.CreateOptions{})
	must(t, err)
	if code, stdout, stderr := p.oarlock("release"); code != 0 || strings.Contains(stderr, usingCI) {
		t.Errorf("release gives exit code %d, and\n%s%s", code, stdout, stderr)
	}
	must(t, leases.Delete(t.Context(), lease.Name, metav1.DeleteOptions{}))

	p.install("second", 4, "--argo-namespace=settings, --configmap=theirs, --argo-version=3.6, --namespaced")
	p.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: settings}, data: {parallelism: many}}`)
	p.says("release --undo", exitBadInput, "choose an installation with --oarlock-namespace: ci, second")
	p.says("shards -n team", 0, usingCI)
	p.says("shards --oarlock-namespace second -o json", 0, `"shard": 3`)
	p.expectArgo(locate.Locator{Namespace: "second"}, locate.Argo{Namespace: "settings", ConfigMap: "theirs", Version: "3.6"})

	must(t, p.kube.CoreV1().ConfigMaps("ci").Delete(t.Context(), install.ConfigMap, metav1.DeleteOptions{}))
	p.says("lint --cluster -A", exitBadInput, "ConfigMap/settings/theirs")
	p.says("lint --cluster --argo-namespace argo", 0, "ConfigMap/argo/mine")
	p.says("replay --cluster", exitFailed, "parallelism")
	must(t, p.kube.AppsV1().Deployments("argo").Delete(t.Context(), "main", metav1.DeleteOptions{}))
	p.says("doctor --values", 0, "configMap: theirs", "namespace: settings")

	// One who may read nothing of all that gets the defaults.
	kubeconfig, err := clientcmd.LoadFromFile(p.Kubeconfig())
	must(t, err)
	for _, user := range kubeconfig.AuthInfos {
		user.Impersonate = "stranger"
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*kubeconfig, file))
	p.says("shards --kubeconfig "+file, exitFailed, `in the namespace "oarlock"`)
}
