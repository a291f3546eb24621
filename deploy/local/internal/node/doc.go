// Package node is the embedded cluster's scheduler and kubelet in one. It runs in a process of its own,
// and package sandbox runs the containers.
//
// Each pod has a worker, a goroutine that follows the pod from first sight to deletion. The worker binds the pod, starts
// a run of it, and alone writes its status. A run is the life of the containers; it never writes to the API server.
//
// A pod is started only by the process that bound it, or saw it created bound. So one that is already bound when the
// node starts may have run, and is failed.
package node
