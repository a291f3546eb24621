// Package controller runs one replica of Oarlock's workflow controller.
//
// A replica first waits, saying for what, until it has all that it needs: the
// API server, the CRDs, its rights and etcd. Only then does it join the others,
// so shards never move to a replica that cannot work them.
package controller
