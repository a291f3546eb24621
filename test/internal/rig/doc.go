// Package rig gives the end-to-end and conformance tests a cluster with three replicas,
// and each test a watched namespace in it.
//
// By default the cluster is an embedded one, run from bin/, with each replica behind a
// fault proxy. Two variables change that:
//
//	OARLOCK_TEST_KUBECONFIG  use this cluster, whose replicas are already running
//	OARLOCK_TEST_ARGO        act on workflows through this argo binary
package rig
