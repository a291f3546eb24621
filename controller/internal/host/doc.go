// Package host gives operators a process to live in: informers, queues, workers, the
// clock, and the few things that a replica's shards share. It decides nothing.
//
// Each shard has its own informers of workflows and pods, selected by its label, and
// made anew for every term. Those of unlabelled workflows, templates, task results and
// Argo's ConfigMap are one for each replica.
package host
