// Package local runs a Kubernetes cluster on this machine, without root, containerd or a network: the real API server
// and etcd, a node that runs each container's command as a process, and Oarlock's replicas.
//
// Each of these is a child process that the kernel kills when the caller dies, and whatever the node mounts lives in
// namespaces that end with it. So nothing but files can outlive the caller, and [Cluster.Stop] removes those too,
// unless they are in a folder of the caller's choosing.
//
// The node is the caller's own executable, run again: a program that calls [Start] must call [Init] first.
// The cluster needs Linux. On other systems the package compiles, and Start says so.
package local
