// Package kube is a model of the Kubernetes API server, for real clients to talk to.
//
// It keeps the semantics that a controller's safety rests on: versions, generations,
// preconditions, finalizers, graceful deletion, scheduling gates, the three kinds of patch,
// and lists and watches under selectors. It has no admission, authorisation, validation
// of syntax, field management or controllers. What it does not model it answers with 501, never with a guess.
//
// The contract tests hold it to a real API server.
package kube
