// Package node is the embedded cluster's scheduler and kubelet in one. It runs in a process of its own,
// and package sandbox runs the containers.
//
// Each pod has a worker: a goroutine that follows the pod from when it is first seen until it is deleted. The worker binds
// the pod, starts a run of it, and is the only writer of its status. A run executes the containers, and sends the API server
// nothing but Events.
//
// A pod is started only by the process that bound it, or that saw it created already bound. A pod that is bound when the
// node starts may have run before, so it is marked as failed.
package node
