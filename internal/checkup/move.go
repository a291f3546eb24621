package checkup

// Settings is what a replica would make of Argo's ConfigMap and variables.
type Settings struct {
	InstanceID string
	// Ignored has the reason for each variable that has no effect.
	Ignored map[string]string
	// BadConfigMap and BadVariables say what would keep a replica from starting, or are nil.
	BadConfigMap, BadVariables error
}

// A Move is the move, or the install, to be checked.
type Move struct {
	// Namespaces are those that move. With none, it is all that have Argo's objects.
	Namespaces []string
	// ManagedNamespace is the only one that a namespaced controller runs, or empty.
	ManagedNamespace string
	// FromArgo says that Argo's controller is there to share the cluster with.
	FromArgo bool

	// ArgoNamespace and ConfigMap name Argo's ConfigMap, and Settings is its data.
	ArgoNamespace, ConfigMap string
	Settings                 map[string]string
	ArgoVersion              string
	// HelperImage is Oarlock's image, and ExecutorImage is the one that Argo's pods have in its place.
	HelperImage, ExecutorImage string
	// ImageVolumes and StrictFields are the replicas' flags.
	ImageVolumes, StrictFields bool
}

// An Outcome is what the workflows and their namespaces say of a Move.
type Outcome struct {
	Findings Findings
	// Objects counts those that were linted.
	Objects int
	// Namespaces are those that were checked, sorted.
	Namespaces []string
	// Executors has, by namespace, the service accounts as which steps report their results.
	Executors map[string][]string
}
