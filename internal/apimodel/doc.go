// Package apimodel is a model of the Kubernetes API server, for real clients to talk to. The simulation runs on it, and the load
// harness uses it where a real server would be the limit.
//
// It keeps the semantics that a controller's safety rests on: versions, generations,
// preconditions, finalizers, graceful deletion, scheduling gates, the three kinds of patch,
// lists and watches under selectors, the limit on annotations, and where webhooks are called. It has no
// authorisation, validation of syntax or controllers, and of field management only whether a workflow's is on.
// What it does not model it answers with 501, never with a guess.
//
// The tests in test/simulation/contract hold it to a real API server.
package apimodel
