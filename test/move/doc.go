// Package move tests Oarlock's side of a move between controllers, on a cluster of its own. Argo is only a Deployment and a
// pod that never run, so the tests can see what Oarlock leaves alone. Package adoption has the real Argo.
package move
