package submission

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// executorRBAC let every service account of a namespace report its steps' outputs.
var executorRBAC = map[string]string{
	"Role": `"rules":[{"apiGroups":["argoproj.io"],"resources":["workflowtaskresults"],"verbs":["create","patch"]}]`,
	"RoleBinding": `"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"Role","name":"oarlock-run"},` +
		`"subjects":[{"apiGroup":"rbac.authorization.k8s.io","kind":"Group","name":"system:serviceaccounts"}]`,
}

// Furnish adds to a new embedded cluster what the files expect to exist: the namespaces and the service accounts that they
// name. It also gives the workflow to that cluster's replicas, which have no instance ID.
func (s *Submission) Furnish() {
	workflow := parse(s.docs[s.workflow].JSON)
	if labels := at[object](workflow, "metadata", "labels"); labels[api.LabelInstanceID] != nil {
		delete(labels, api.LabelInstanceID)
		s.docs[s.workflow].JSON, _ = json.Marshal(workflow) // It was read from JSON.
	}
	namespaces, accounts := map[string]bool{s.namespace: true}, s.accounts()
	for _, d := range s.docs {
		if d.Namespace != "" {
			namespaces[d.Namespace] = true
		}
	}
	var added []manifest.Document
	add := func(apiVersion, kind, name, fields string) {
		added = append(added, s.document(apiVersion, kind, name, fields))
	}
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		add("v1", "Namespace", name, "")
	}
	for _, name := range accounts {
		add("v1", "ServiceAccount", name, "")
	}
	if len(accounts) > 0 {
		for _, kind := range slices.Sorted(maps.Keys(executorRBAC)) {
			add("rbac.authorization.k8s.io/v1", kind, "oarlock-run", ","+executorRBAC[kind])
		}
	}
	if subjects := s.callers(accounts); subjects != "" {
		add("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "oarlock-run",
			`,"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"ClusterRole","name":"cluster-admin"},"subjects":[`+subjects+"]")
	}
	s.docs, s.workflow = append(added, s.docs...), s.workflow+len(added)
}

// callers returns, as the subjects of a binding, the service accounts that get every permission because resource and HTTP
// templates need some. A service account that the files define gets only what the files give it.
func (s *Submission) callers(accounts []string) string {
	if !slices.ContainsFunc(s.docs, func(d manifest.Document) bool { return callsOut.Match(d.JSON) }) {
		return ""
	}
	var subjects []string
	for _, name := range append([]string{"default"}, accounts...) {
		if !slices.ContainsFunc(s.docs, func(d manifest.Document) bool { return d.Kind == "ServiceAccount" && d.Name == name }) {
			subjects = append(subjects, fmt.Sprintf(`{"kind":"ServiceAccount","namespace":%q,"name":%q}`, s.namespace, name))
		}
	}
	return strings.Join(subjects, ",")
}

// callsOut matches a resource template, and a secret in the header of an HTTP template.
var callsOut = regexp.MustCompile(`"resource":\s*\{|"http":\s*\{.*"secretKeyRef"`)
