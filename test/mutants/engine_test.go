package mutants

// The safeguards in the engine.
var engineMutants = []mutant{
	{safeguard: "waiting for a stopped pod's report", edits: []edit{{internal + "engine/finish/finish.go", `!pod.StoresOutputs(fact.Pod)`, `SAME || REMOVED`}}},
	tested("not judging a pod without its annotations", "./"+internal+"reconciler TestAPodThatCannotBeJudgedWithoutItsAnnotationsIsStopped",
		edit{internal + "engine/podresult/reader.go", `case fact.Unmarked`, `SAME && !REMOVED`}),
	tested("stored parameters", "./"+internal+"engine TestAParameterFromAConfigMapIsReadOnceForEachRun",
		edit{internal + "engine/vars/parameters.go", `kept != nil && !starting`, `SAME && !REMOVED`}),
	tested("dropping calls after a change", "TestRandomChangesToWhatIsReadAreSeenAlikeByAFreshRun",
		edit{internal + "engine/start.go", `if fetched.NewValues`, `SAME && !REMOVED`}),
	tested("forgetting shared templates", "TestRandomChangesToWhatIsReadAreSeenAlikeByAFreshRun",
		edit{internal + "engine/start.go", `d.plan.ForgetShared()`, skipped}),
	tested("the shutdown's result for a pod that it deleted", "./"+internal+"reconciler TestAPodThatWasDeletedForAShutdownEndsWithTheShutdownsMessage",
		edit{internal + "engine/podresult/reader.go", `cause != nil && !cause.Oversize`, never}),
	tested("naming a gate in the node", endToEnd+" TestAnotherControllersGateIsNamed",
		edit{internal + "engine/podresult/reader.go", `outcome.Message = gateMessage(n, fact)`, skipped}),
	tested("making no output from a dropped one", "./"+internal+"engine TestATemplateMakesNoOutputFromOneThatWasDropped",
		edit{internal + "engine/finish/finish.go", `f.dropDerivedOutputs(n)`, skipped}),
	tested("queueing a submitted status", "./"+internal+"engine TestASubmittedStatusWaitsItsTurn",
		edit{internal + "engine/permits/requests.go", `&& !queued`, `&& (REMOVED || !queued)`}),
}
