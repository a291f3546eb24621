// Package cluster installs Oarlock by Helm on a real kubelet, from our own image, and takes it through
// scaling, an upgrade, a reshard, rotations, the loss of etcd and its removal. run.sh sets the cluster up.
package cluster
