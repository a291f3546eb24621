// Package follow watches one workflow and its pods' logs and warnings until the workflow ends,
// and acts on it as Argo's clients do.
//
// It reopens broken watches and log streams, and gives up only if the cluster stays unreachable.
package follow
