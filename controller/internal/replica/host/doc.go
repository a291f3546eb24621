// Package host gives operators, cron schedulers and clean-up a process to live in: informers,
// queues, workers, the clock, and the few things that a replica's shards share. It decides
// nothing about a workflow.
//
// Each shard has its own informers of workflows and pods, selected by its label, and made
// anew for every term. All the others are one for each replica: those of unlabelled workflows,
// templates, task results, CronWorkflows and the settings. The owner of one shard is also
// the janitor, which follows the finished workflows of the whole installation.
package host
