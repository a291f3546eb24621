package mutants

// The safeguards in metrics.
var metricsMutants = []mutant{
	tested("displacing the largest namespace's metrics", "TestAFloodOfCustomMetricsDisplacesOnlyItsOwn",
		edit{"telemetry/tally/shares.go", `own.weight > largest.weight`, `((SAME) != REMOVED)`}),
	tested("a namespace's share of a declared metric", "TestANamespaceCannotUseUpADeclaredMetric",
		edit{"telemetry/tally/limit.go", `<= set.weightOf(tenant)+1`, `SAME || REMOVED`}),
}
