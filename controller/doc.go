// Package controller starts one replica of Oarlock's workflow controller.
//
// [Run] goes through these stages:
//
//  1. It checks its options (options.go), and serves /healthz, /readyz, /status and /metrics (http.go, status.go).
//  2. It waits until it has all that it needs: the API server, the CRDs, its permissions, its settings and etcd (start.go).
//     Meanwhile /readyz says what is missing. So shards never move to a replica that cannot work them.
//  3. It reads its mode from the installation's desired state: to work with so many shards, or to stand by because
//     it is drained or the workflows are being handed back (mode.go). When the mode changes, it leaves and starts afresh.
//  4. To work, it connects two parts (run.go). Package replica decides which shards this replica owns,
//     and package replica/host runs each of them: its informers, its queue and its reconciler.
//     Beside them it watches for Argo's controller, and moves namespaces to and from that (beside_argo.go).
//
// [Explain], [Locks], [Move] and [Release] are behind the commands why, locks, return and release. They run in the caller's
// process, with its permissions, and need no replica. So does a [Finder], which finds workflows in a cluster and its archive.
// [RunFilter] is the sidecar of Argo's controller. Their code is under internal.
//
// The folders beside this file are what other programs use:
//
//	api                  the objects, as clients see them
//	manifest, preview    linting of files, and of a cluster before a move from Argo
//	timeline             where each node spent its time
//	executor, artifact   oarlock-exec and oarlock-io, the helpers inside pods
//
// docs/architecture.md maps the packages under internal.
package controller
