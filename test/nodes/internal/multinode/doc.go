// Package multinode runs a Kubernetes cluster of several nodes on one machine, from the usual programs and with no Docker.
//
// The calling program first runs itself again in network and PID namespaces of its own (see [Isolate]). There it holds the
// control plane, the cluster's DNS and a router. Each node is a kubelet and a containerd in namespaces below those.
// Nothing in the cluster can reach the machine's network, and all of it ends with the program. It needs root.
//
// There is no registry and no kube-proxy: images are loaded, and only headless Services and the API server's own work.
// All nodes see the machine's files, so a hostPath volume behaves as network storage does.
package multinode
