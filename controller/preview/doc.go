// Package preview is the migration check: it says, before a move from Argo, what in a cluster Oarlock would refuse or
// run differently. It changes nothing, acts with the caller's permissions, and needs no installation.
package preview
