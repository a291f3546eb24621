// Package cluster installs the chart on a real kubelet, from our own image: by Helm, from rendered manifests, under a policy
// that assigns user IDs, and over the released commit. It takes an installation through scaling, an upgrade, a reshard,
// rotations, the loss of etcd's members and of all of etcd, and its removal. run.sh sets the cluster up.
package cluster
