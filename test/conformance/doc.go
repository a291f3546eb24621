// Package conformance runs other people's workflows from ../shared, and has
// ../shared/tools/outcome judge how they end.
//
// The cases run on any cluster. The outcomes recorded from Argo need the real kubelet
// and stand-in images that real-cluster.sh sets up.
//
// The cases, and some random workflows, must also come out the same under `oarlock test` and `oarlock replay`.
package conformance
