package mutants

// The safeguards in CronWorkflows and clean-up.
var cleanupMutants = []mutant{
	{safeguard: "the hold on a scheduled workflow", edits: []edit{{internal + "cron/reconcile.go", `wf.Labels[api.LabelHeld] =`,
		`map[bool]map[string]string{false: wf.Labels, true: {}}[REMOVED][api.LabelHeld] =`}}},
	tested("artifact GC's release of a deleted namespace", "TestANamespaceThatIsBeingDeletedIsNotHeldUp",
		edit{internal + "cleanup/artifactgc/sweep.go", `s.namespaceTerminating(ctx, key)`, never}),
	tested("replacing a collector that was taken away", "TestAPodThatIsTakenAwayIsReplaced",
		edit{internal + "cleanup/artifactgc/collect.go", `case ended && !interrupted`, `case ended && (!interrupted || REMOVED)`}),
	tested("the commit before a collector starts", "TestADeposedOwnerDeletesNothingOfARetriedWorkflow",
		edit{internal + "cleanup/artifactgc/collect.go", `err := p.commit(ctx)`, `err := func() error { if REMOVED { return nil }; return p.commit(ctx) }()`}),
	tested("going on past a denied collector", "TestADeniedBatchHoldsUpNoOther",
		edit{internal + "cleanup/artifactgc/pass.go", `min(len(batches), maxDenials)`, `min(SAME, map[bool]int{false: maxDenials, true: 1}[REMOVED])`}),
}
