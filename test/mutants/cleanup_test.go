package mutants

// The safeguards in CronWorkflows and clean-up.
var cleanupMutants = []mutant{
	{safeguard: "the hold on a scheduled workflow", edits: []edit{{internal + "cron/reconcile.go", `wf.Labels[api.LabelHeld] =`,
		`map[bool]map[string]string{false: wf.Labels, true: {}}[REMOVED][api.LabelHeld] =`}}},
	tested("removing the finalizer in a deleted namespace", "TestANamespaceThatIsBeingDeletedIsNotHeldUp",
		edit{internal + "cleanup/artifactgc/controller.go", `c.namespaceTerminating(ctx, key)`, never}),
	tested("replacing an artifact GC pod that was taken away", "TestAPodThatIsTakenAwayIsReplaced",
		edit{internal + "cleanup/artifactgc/pod.go", `case ended && !interrupted`, `case ended && (!interrupted || REMOVED)`}),
	tested("the commit before an artifact GC pod starts", "TestADeposedOwnerDeletesNothingOfARetriedWorkflow",
		edit{internal + "cleanup/artifactgc/pod.go", `err := r.commit(ctx)`,
			`err := func() error { if REMOVED { return nil }; return r.commit(ctx) }()`}),
	tested("going on past a denied artifact GC pod", "TestADeniedBatchHoldsUpNoOther",
		edit{internal + "cleanup/artifactgc/reconcile.go", `min(len(batches), maxDenials)`,
			`min(SAME, map[bool]int{false: maxDenials, true: 1}[REMOVED])`}),
	tested("cleaning up workflows that are in no shard", hostTests+"TestAShardCleansUpOnlyItsOwn",
		edit{internal + "cleanup/shard.go", `group.Go(func() { l.runStrays(ctx, sup) })`, skipped}),
	tested("listing finished workflows after a gap in the watch", "TestAWatchThatStartsOverEndsTheRound",
		edit{internal + "cleanup/shard.go", `s.follower.endRound()`, skipped}),
	tested("holding changes while finished workflows are listed", "TestChangesDuringAListAreToldAfterIt",
		edit{internal + "cleanup/follower.go", `r.held[c.wf.Key()] = c`, skipped}),
	tested("counting again before a new shard's retention", hostTests+"TestRetentionCountsAllShardsAndDeletesInItsOwn",
		edit{internal + "cleanup/ttl/controller.go", `c.count(t)`, `if REMOVED { c.removals.add(t) } else { SAME }`}),
	tested("each shard's part of the archive's connections", "TestAReplicaHasItsShardsPartOfTheConnections",
		edit{internal + "cleanup/connections.go", `context.AfterFunc(ctx, func() { <-c.free })`, skipped}),
}
