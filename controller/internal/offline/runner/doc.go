// Package runner runs workflows with no cluster, on a virtual clock. `oarlock test` and `oarlock replay` are both built on it.
//
// All that is decided is decided by the code that a replica runs: the engine, the pod builder, the reading of a pod's
// status, and the sharing out of permits. The runner plays only the parts around them. It answers the engine's needs from
// a fixed set of [Objects], and for each pod that the engine starts it asks its caller for a [Behaviour], which it turns
// into the statuses that a kubelet would write.
//
// The caller submits workflows to a [Cluster], and then calls [Cluster.Settle] and [Cluster.Advance] in turn. Between
// them it may edit a workflow as a client does. The same calls always give the same run.
//
// There is no API server, so nothing admits or refuses a pod, and no workflow is too large to store.
package runner
