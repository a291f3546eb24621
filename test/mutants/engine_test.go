package mutants

// The safeguards in the engine.
var engineMutants = []mutant{
	{safeguard: "waiting for a stopped pod's report", edits: []edit{{internal + "engine/pod_stop.go", `!pod.StoresOutputs(fact.Pod)`, `SAME || REMOVED`}}},
	tested("not judging a pod without its annotations", "./"+internal+"reconciler TestAPodThatCannotBeJudgedWithoutItsAnnotationsIsStopped",
		edit{internal + "engine/pod_watch.go", `case fact.Unmarked`, `SAME && !REMOVED`}),
	tested("stored parameters", "TestAParameterFromAConfigMapIsReadOnceForEachRun",
		edit{internal + "engine/parameters.go", `kept != nil && !starting`, `SAME && !REMOVED`}),
	tested("dropping calls after a change", "TestRandomChangesToWhatIsReadAreSeenAlikeByAFreshRun",
		edit{internal + "engine/parameters.go", `if !maps.Equal(before, p.fetched)`, `SAME && !REMOVED`}),
	tested("forgetting shared templates", "TestRandomChangesToWhatIsReadAreSeenAlikeByAFreshRun",
		edit{internal + "engine/start.go", `p.plan.ForgetShared()`, skipped}),
	tested("the halt's result for a pod that it deleted", "./"+internal+"reconciler TestAPodThatWasDeletedForAHaltEndsWithTheHaltsMessage",
		edit{internal + "engine/pod_message.go", `h != nil && !h.oversize`, never}),
	tested("naming a gate in the node", endToEnd+" TestAnotherControllersGateIsNamed",
		edit{internal + "engine/pod_message.go", `outcome.Message = gateMessage(n, fact)`, skipped}),
	tested("making no output from a dropped one", "TestATemplateMakesNoOutputFromOneThatWasDropped",
		edit{internal + "engine/site.go", `p.dropDerivedOutputs(n)`, skipped}),
	tested("queueing a submitted status", "TestASubmittedStatusWaitsItsTurn",
		edit{internal + "engine/admission.go", `&& !queued`, `&& (REMOVED || !queued)`}),
}
