package mutants

// The safeguards in locks.
var locksMutants = []mutant{
	{safeguard: "the condition on a grant", edits: []edit{{internal + "locks/workflow.go", `; bound != unbounded`, `SAME && !REMOVED`}}},
	{safeguard: "no grant until a wiped etcd is restored",
		edits: []edit{{internal + "locks/acquire.go", `a.unrestoredShard >= 0`, `(SAME && !REMOVED)`}}},
	tested("taking no lock by a forged record", "TestAForgedRecordTakesNoLockOfAnotherNamespace",
		edit{internal + "locks/sync.go", `!restoring && namespace != w.key.Namespace`, never}),
	tested("a ticket only for what can be a workflow", "TestWhatOneWorkflowRecordsIsBounded",
		edit{internal + "locks/sync.go", `|| !hasTicketKey(w.key)`, `SAME && !REMOVED`}),
	tested("a namespace's quota in etcd", "TestANamespaceOverItsQuotaHoldsUpOnlyItself",
		edit{internal + "locks/workflow.go", `w.checkQuota(old, next); err != nil`, `SAME && !REMOVED`}),
	tested("keeping locks restored through a reshard", "TestAReshardHoldsUpNoLock",
		edit{internal + "locks/restore.go", `proof.Key != restoredAll`, never}),
	tested("knowing each of an owner's own writes", "TestAnOwnersOwnWritesWakeNobody",
		edit{internal + "locks/shard.go", `s.ownWrites[key] = writes[i+1:]`, skipped}),
	tested("waking a workflow when its reservation arrives", "TestAReconcileThatMissesAReservationIsFollowedByAnother",
		edit{internal + "locks/workflow.go", `!w.outsideReconcile`, `REMOVED || SAME`}),
	tested("reserving all that a template could take", "TestAReservationKeepsAllThatATemplateCouldTake",
		edit{internal + "locks/allocate.go", `x.wholeReservation(lock); reserved`, `SAME && !REMOVED`}),
	tested("reserving only a namespace's own parallelism permits", "TestAQueueThatCannotBeWrittenReservesNoMorePermitsThanItsNamespaceHas",
		edit{internal + "locks/reserve.go", `limit == 0 ||`, `REMOVED || SAME`}),
}
