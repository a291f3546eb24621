package mutants

// The safeguards in sharing a cluster with Argo.
var splitMutants = []mutant{
	tested("waiting for an Argo that holds no Lease", moves+" TestReplicasWaitForAnArgoThatHoldsNoLease",
		edit{internal + "migrate/argowatch/judge.go", `!keptOut`, never}),
	tested("proof of the filter", moves+" TestAnAdoptionWaitsForProofAndCountsArgosHolders",
		edit{internal + "migrate/argowatch/judge.go", `c.Annotations[install.AnnotationFilter] != digest`, never}),
	tested("restoring locks after an adoption", "TestAnAdoptionVoidsTheMarksOfRestoredShards",
		edit{internal + "locks/cache.go", `!current`, never}),
	tested("no lock across a split", "TestASplitThatWouldDivideALockIsRefused",
		edit{"internal/split/next.go", `w.desire.Wants(use.Home) == w.desire.Wants(use.Namespace)`, always}),
	tested("no lock across a return", moves+" TestAReturnFinishesWhatIsBegunAndSharesNoLock",
		edit{internal + "migrate/mover/returning.go", `slices.ContainsFunc(busy, use.Overlaps)`, never}),
	tested("leaving running pods to Argo", moves+" TestALostSplitLeavesRunningPodsToArgo",
		edit{internal + "reconciler/fence/action.go", `api.Gated(p) || Completed(p) || p.DeletionTimestamp != nil`, always}),
	tested("one view for each of Argo's pods", "TestAChangedSplitRestartsTheController",
		edit{internal + "migrate/filter/pod.go", `recorded != "" && recorded != v.sides.Digest()`, never}),
}
