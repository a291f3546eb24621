// Package generate makes random, valid workflows from a seed.
//
// They nest steps and DAGs and use loops, conditions, depends, continueOn, retries,
// hooks, exit handlers, parallelism, passed outputs and failures. Every pod is a
// busybox shell whose result [Predict] works out from its environment, so one
// workflow serves a pure test of the engine, a real run, and a run on Argo.
//
// The package imports nothing of the controller, and so shares none of its mistakes.
package generate
