// Package preview says, before a move from Argo, what in a cluster Oarlock would refuse or
// run differently. It only reads, with the caller's rights, and needs no installation.
package preview
