// Package client acts on workflows as people do through the argo CLI, Argo Server
// and Kubeflow Pipelines (KFP). Those clients write the Workflow themselves.
//
// [Replay] makes the same writes with its own code, and [CLI] calls the real argo binary. Running one test with each shows
// that the controller handles the writes, and that Replay imitates them correctly.
package client

import (
	"context"

	"oarlock.dev/oarlock/internal/clientedit"
)

// Verb is a thing that a client can do. Argo's are spelt as on its command line.
type Verb string

// The verbs.
const (
	Stop      Verb = "stop"
	Terminate Verb = "terminate"
	Suspend   Verb = "suspend"
	Resume    Verb = "resume"
	NodeSet   Verb = "node set"
	Retry     Verb = "retry"
	Resubmit  Verb = "resubmit"
	Delete    Verb = "delete"

	// KFPTerminate sets a deadline of zero.
	KFPTerminate Verb = "kfp terminate"
	// KFPRetry overwrites the workflow with a reopened copy.
	KFPRetry Verb = "kfp retry"
	// KFPRecreate is KFP's retry of a workflow that is gone: it deletes the workflow and creates the reopened copy.
	KFPRecreate Verb = "kfp recreate"
)

// Action is a verb with its flags.
type Action struct {
	Verb Verb
	// Selector is a node field selector. With Retry it implies --restart-successful.
	Selector string
	// Parameter is NAME=VALUE: a workflow parameter for Retry and Resubmit, an output for NodeSet.
	Parameter string
	// Message is what Stop writes on the selected nodes.
	Message string
	// Memoized is for Resubmit, and Force for Delete.
	Memoized, Force bool
}

// ErrRefused is a client's refusal of an action that does not fit the workflow's phase.
var ErrRefused = clientedit.ErrRefused

// Client acts on the workflows of one namespace.
type Client interface {
	// Do returns the name of the workflow to follow afterwards, which only Resubmit changes.
	Do(ctx context.Context, name string, action Action) (string, error)
}
