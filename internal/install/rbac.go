package install

// RuleScope says where an RBAC rule is needed.
type RuleScope string

// The scopes.
const (
	// Managed is wherever workflows run: the whole cluster, or one namespace.
	Managed RuleScope = "managed"
	// Cluster is for objects outside any namespace. A namespaced installation does without them.
	Cluster RuleScope = "cluster"
	// Own is the installation's namespace.
	Own RuleScope = "own"
	// Argo is the namespace of Argo's ConfigMap and leader Lease.
	Argo RuleScope = "argo"
	// PullSecrets lets a replica look up the command of a private image, wherever workflows run. It is granted only on request.
	PullSecrets RuleScope = "pullSecrets"
	// Uninstall is what a hand-back to Argo needs besides, in the installation's namespace. Only Helm's hook has it.
	Uninstall RuleScope = "uninstall"
	// HandBack is what it needs besides wherever workflows run.
	HandBack RuleScope = "handBack"
)

// RuleScopes lists them all.
var RuleScopes = []RuleScope{Managed, Cluster, Own, Argo, PullSecrets, Uninstall, HandBack}

// A Rule is one RBAC rule.
type Rule struct {
	Group, Resource string
	Verbs           []string
	// Names, if any, limit the rule to those objects.
	Names []string
}

// Rules returns all that a replica needs in a scope. After a change, run `make manifests`.
func Rules(scope RuleScope) []Rule {
	const argo, coordination = "argoproj.io", "coordination.k8s.io"
	switch scope {
	case Managed:
		return []Rule{
			{Group: argo, Resource: "workflows", Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"}},
			{Group: argo, Resource: "workflows/finalizers", Verbs: []string{"update"}},
			{Group: argo, Resource: "cronworkflows", Verbs: []string{"get", "list", "watch", "patch"}},
			{Group: argo, Resource: "cronworkflows/finalizers", Verbs: []string{"update"}},
			{Group: argo, Resource: "workflowtemplates", Verbs: []string{"get", "list", "watch"}},
			{Group: argo, Resource: "workflowtaskresults", Verbs: []string{"get", "list", "watch", "delete"}},
			{Resource: "pods", Verbs: []string{"create", "get", "list", "watch", "update", "patch", "delete"}},
			{Resource: "configmaps", Verbs: []string{"get", "list", "watch", "create"}},
			{Resource: "persistentvolumeclaims", Verbs: []string{"create", "get", "patch", "delete"}},
			{Group: "policy", Resource: "poddisruptionbudgets", Verbs: []string{"create", "get", "delete"}},
			{Resource: "events", Verbs: []string{"create"}},
			{Resource: "serviceaccounts", Verbs: []string{"get"}},
		}
	case Cluster:
		return []Rule{
			{Group: argo, Resource: "clusterworkflowtemplates", Verbs: []string{"get", "list", "watch"}},
			{Resource: "namespaces", Verbs: []string{"list", "watch"}},
		}
	case Own:
		return []Rule{
			{Group: coordination, Resource: "leases", Verbs: []string{"create", "get", "update", "patch"}},
			{Resource: "configmaps", Verbs: []string{"get"}, Names: []string{ConfigMap}},
			// RBAC cannot limit a create to a name.
			{Resource: "secrets", Verbs: []string{"create"}},
			{Resource: "secrets", Verbs: []string{"get"}, Names: []string{GossipSecret, EtcdSecret}},
		}
	case PullSecrets:
		return []Rule{{Resource: "secrets", Verbs: []string{"get"}}}
	case HandBack:
		return []Rule{{Group: argo, Resource: "workflowtaskresults", Verbs: []string{"create", "patch"}}}
	case Uninstall:
		return []Rule{
			{Resource: "configmaps", Verbs: []string{"patch"}, Names: []string{ConfigMap}},
			{Group: coordination, Resource: "leases", Verbs: []string{"list"}},
		}
	case Argo:
		return []Rule{
			{Group: coordination, Resource: "leases", Verbs: []string{"create", "get", "update", "patch"}},
			// Memoized templates keep their caches here, and a database its credentials, under names that users choose.
			{Resource: "configmaps", Verbs: []string{"get", "list", "watch", "create", "patch", "delete"}},
			{Resource: "secrets", Verbs: []string{"get"}},
		}
	}
	return nil
}
