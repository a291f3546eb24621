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
	// PodEvents lets a replica record why a pod is slow to start, wherever workflows run. A replica starts without it.
	PodEvents RuleScope = "podEvents"
	// LastLines lets it keep the end of a failed step's log, in the same places. It starts without that too.
	LastLines RuleScope = "lastLines"
	// FindArgo lets a replica see whether Argo's controller runs: cluster-wide, or for a namespaced installation in Argo's
	// namespace. A replica starts without it, so that a new image runs under the roles of an older chart.
	FindArgo RuleScope = "findArgo"
	// Move is what a move between Argo and Oarlock needs in the installation's namespace, and the watch of the desired state.
	// A replica starts without it too.
	Move RuleScope = "move"
	// CRDs lets a replica create the CRDs that the cluster lacks. It is granted only if the chart could not tell which those are.
	CRDs RuleScope = "crds"
	// HandBack is what an uninstall needs besides, wherever workflows run. Only Helm's hook has it.
	HandBack RuleScope = "handBack"
)

// RuleScopes lists them all.
var RuleScopes = []RuleScope{Managed, Cluster, Own, Argo, PullSecrets, PodEvents, LastLines, FindArgo, Move, CRDs, HandBack}

// A Rule is one RBAC rule.
type Rule struct {
	Group, Resource string
	Verbs           []string
	// Names, if any, limit the rule to those objects.
	Names []string
}

// Rules returns all that a replica needs in a scope. The caller must not change them.
func Rules(scope RuleScope) []Rule { return rules[scope] }

const argoGroup, leaseGroup = "argoproj.io", "coordination.k8s.io"

// rules has the rules of each scope. After a change, run `make manifests`.
var rules = map[RuleScope][]Rule{
	Managed: {
		{Group: argoGroup, Resource: "workflows", Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"}},
		{Group: argoGroup, Resource: "workflows/finalizers", Verbs: []string{"update"}},
		{Group: argoGroup, Resource: "cronworkflows", Verbs: []string{"get", "list", "watch", "patch"}},
		{Group: argoGroup, Resource: "cronworkflows/finalizers", Verbs: []string{"update"}},
		{Group: argoGroup, Resource: "workflowtemplates", Verbs: []string{"get", "list", "watch"}},
		{Group: argoGroup, Resource: "workflowtaskresults", Verbs: []string{"get", "list", "watch", "delete"}},
		{Resource: "pods", Verbs: []string{"create", "get", "list", "watch", "update", "patch", "delete"}},
		{Resource: "configmaps", Verbs: []string{"get", "list", "watch", "create"}},
		{Resource: "persistentvolumeclaims", Verbs: []string{"create", "get", "patch", "delete"}},
		{Group: "policy", Resource: "poddisruptionbudgets", Verbs: []string{"create", "get", "delete"}},
		{Resource: "events", Verbs: []string{"create"}},
		{Resource: "serviceaccounts", Verbs: []string{"get"}},
	},
	Cluster: {
		{Group: argoGroup, Resource: "clusterworkflowtemplates", Verbs: []string{"get", "list", "watch"}},
		{Resource: "namespaces", Verbs: []string{"list", "watch"}},
	},
	Own: {
		{Group: leaseGroup, Resource: "leases", Verbs: []string{"create", "get", "update", "patch"}},
		{Resource: "configmaps", Verbs: []string{"get"}, Names: []string{ConfigMap}},
		// RBAC cannot limit a create to a name.
		{Resource: "secrets", Verbs: []string{"create"}},
		{Resource: "secrets", Verbs: []string{"get"}, Names: []string{GossipSecret, EtcdSecret}},
	},
	PullSecrets: {{Resource: "secrets", Verbs: []string{"get"}}},
	PodEvents:   {{Resource: "events", Verbs: []string{"list"}}},
	LastLines:   {{Resource: "pods/log", Verbs: []string{"get"}}},
	CRDs:        {{Group: crdGroup, Resource: crdResource, Verbs: []string{"get", "create"}}},
	HandBack:    {{Group: argoGroup, Resource: "workflowtaskresults", Verbs: []string{"create", "patch"}}},
	FindArgo: {
		{Group: "apps", Resource: "deployments", Verbs: []string{"list", "watch"}},
		{Group: "apps", Resource: "statefulsets", Verbs: []string{"list", "watch"}},
		{Resource: "pods", Verbs: []string{"list", "watch"}},
	},
	Move: {
		{Resource: "configmaps", Verbs: []string{"list", "watch", "patch"}, Names: []string{ConfigMap}},
		{Group: leaseGroup, Resource: "leases", Verbs: []string{"list"}},
	},
	Argo: {
		{Group: leaseGroup, Resource: "leases", Verbs: []string{"create", "get", "update", "patch"}},
		// Memoized templates keep their caches here, and a database its credentials, under names that users choose.
		{Resource: "configmaps", Verbs: []string{"get", "list", "watch", "create", "patch", "delete"}},
		{Resource: "secrets", Verbs: []string{"get"}},
	},
}
