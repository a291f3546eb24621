// Package mutants shows that the checks can fail. It builds the simulation once for each
// safeguard, with that safeguard edited out of a copy of the source, and expects a seed to fail.
//
// `make mutants` runs them. A plain test only makes sure that each edit still applies.
package mutants
