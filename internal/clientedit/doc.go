// Package clientedit makes, in memory, the edits that the argo CLI, Argo Server and Kubeflow Pipelines (KFP) write to a
// workflow. Those clients send the controller no request: to resume or retry a workflow, they change its spec and status.
//
// `oarlock test` acts on its workflows with these functions. So do the end-to-end tests, which run beside the real argo
// program and so show that the edits are right. A selector is a node field selector, such as displayName=approve.
package clientedit

import "errors"

// ErrRefused is a client's refusal of an action that does not fit the workflow's phase.
var ErrRefused = errors.New("the client refuses that in this phase")
