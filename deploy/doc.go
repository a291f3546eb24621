// Package deploy writes the Kubernetes objects that install Oarlock.
//
// Its output depends on the options alone and holds no secret, so it can be
// kept in version control and applied again.
package deploy
