// Package statustext owns the texts in a workflow's status and Events that the controller reads back: the names of
// nodes, and the messages that carry state.
//
// Argo's CRDs drop any status field that they do not know, so some state has nowhere to be stored but in these texts.
// For example, a Pod node whose message starts with "Waiting to create pod:" has no pod yet, and a node named
// "wf[0].build(2)" is the third attempt at the step "build". That makes the texts a stored format: to reword one is to
// change what happens to the workflows that are already running.
//
// No other package in the controller takes a node's name apart, or compares the message of a node, a workflow or an
// Event with anything. It asks this one:
//
//	n.Message = statustext.WaitingForPod.With("exceeded quota")
//	if statustext.WaitingForPod.Is(n.Message) { ... }
//
// The package imports only the standard library, so that package api can use it.
package statustext
