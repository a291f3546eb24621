// Package follow watches one workflow and its pods' logs until the workflow ends,
// and acts on it as Argo's clients do.
//
// It rides out broken watches and log streams, and gives up on a cluster that stays away.
package follow
