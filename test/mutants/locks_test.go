package mutants

// The safeguards in locks.
var locksMutants = []mutant{
	{safeguard: "the condition on a grant", edits: []edit{{internal + "locks/account.go", `; bound > 0`, `SAME && !REMOVED`}}},
	{safeguard: "no grant until a wiped etcd is restored", edits: []edit{{internal + "locks/acquire.go", `x.unrestored < 0`, `(SAME || REMOVED)`}}},
	tested("taking no lock by a forged record", "TestAForgedRecordTakesNoLockOfAnotherNamespace",
		edit{internal + "locks/account.go", `!restoring && namespace != a.key.Namespace`, never}),
	tested("a ticket only for what can be a workflow", "TestWhatOneWorkflowClaimsIsBounded",
		edit{internal + "locks/account.go", `|| !hasTicketKey(a.key)`, `SAME && !REMOVED`}),
	tested("a namespace's quota in etcd", "TestANamespaceOverItsQuotaHoldsUpOnlyItself",
		edit{internal + "locks/database.go", `a.checkQuota(old, next); err != nil`, `SAME && !REMOVED`}),
	tested("keeping locks restored through a reshard", "TestAReshardHoldsUpNoLock",
		edit{internal + "locks/restoration.go", `proof.Key != restoredAll`, never}),
	tested("knowing each of an owner's own writes", "TestAnOwnersOwnWritesWakeNobody",
		edit{internal + "locks/table.go", `d.written[key] = awaited[i+1:]`, skipped}),
	tested("waking a workflow when its reservation arrives", "TestAPassThatMissesAReservationIsFollowedByAnother",
		edit{internal + "locks/account.go", `!a.outsidePass`, `REMOVED || SAME`}),
	tested("reserving all that a template could take", "TestAReservationKeepsAllThatATemplateCouldTake",
		edit{internal + "locks/deal.go", `q.wholeReservation(name); reserved`, `SAME && !REMOVED`}),
	tested("reserving only a namespace's own slots", "TestAQueueThatCannotBeWrittenReservesNoMoreSlotsThanItsNamespaceHas",
		edit{internal + "locks/reserve.go", `limit == 0 ||`, `REMOVED || SAME`}),
}
