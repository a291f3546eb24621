package need

import (
	"errors"
	"fmt"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

// Asker answers from the facts of one decision, and collects requests for what they lack.
type Asker struct {
	Facts
	// Requests has no need twice.
	Requests []Request

	waits *flow.Waits
	asked map[Need]bool
}

// NewAsker returns an Asker that lists the requests which keep failing in waits.
func NewAsker(facts Facts, waits *flow.Waits) Asker {
	return Asker{Facts: facts, waits: waits, asked: map[Need]bool{}}
}

// Ask returns the answer to a request. It waits if there is none yet, or if the request has failed in a way that may
// pass. It fails if the request can never succeed.
func (a *Asker) Ask(r Request) (Answer, flow.Result) {
	answer, ok := a.Answer(r.Need)
	switch {
	case !ok:
		if !a.asked[r.Need] {
			a.asked[r.Need] = true
			a.Requests = append(a.Requests, r)
		}
		return Answer{}, flow.Waiting(flow.WaitAPI)
	case answer.Err == "":
		return answer, flow.Done
	case answer.Permanent:
		return answer, flow.Failed(errors.New(answer.Err))
	}
	cause := r.String() + ": " + answer.Err
	a.waits.Explain("Waiting on " + cause)
	return answer, a.waits.AddOnce(flow.Wait{Kind: flow.WaitAPI, Cause: cause, Until: "the request succeeds; it is tried again"})
}

// Get is Ask for a need that has no object to create.
func (a *Asker) Get(n Need) (Answer, flow.Result) { return a.Ask(Request{Need: n}) }

// Read is Get with the need named in a failure.
func (a *Asker) Read(n Need) (Answer, flow.Result) {
	answer, r := a.Get(n)
	return answer, r.Wrap(n.String() + ": ")
}

// HasAsked reports whether the caller has requests to carry out, after which it will have the engine decide again.
func (a *Asker) HasAsked() bool { return len(a.Requests) > 0 }

func templateNeed(ref plan.Ref) Need {
	if ref.Cluster {
		return Need{Kind: ClusterTemplate, Name: ref.Name}
	}
	return Need{Kind: Template, Name: ref.Name}
}

// Library is a plan.Library of the shared templates among the facts.
func (a *Asker) Library(ref plan.Ref) (*api.WorkflowTemplate, bool) {
	answer, ok := a.Answer(templateNeed(ref))
	return answer.Template, ok && answer.Err == ""
}

// Templates asks for the shared templates that the Library lacks. It is done only if there are none.
func (a *Asker) Templates(missing []plan.Ref) flow.Result {
	for _, ref := range missing {
		if _, r := a.Read(templateNeed(ref)); r.Err() != nil {
			return r
		}
	}
	if len(missing) > 0 {
		return flow.Waiting(flow.WaitAPI)
	}
	return flow.Done
}

// parameterConfigMap is the value of api.LabelConfigMapType that opens a ConfigMap to parameters.
const parameterConfigMap = "Parameter"

// Parameter reads a parameter from its ConfigMap. Only those labelled for it are read, since the controller may see
// ConfigMaps that a workflow's author may not.
func (a *Asker) Parameter(from *api.ValueFrom) (string, flow.Result) {
	ref := from.ConfigMapKeyRef
	answer, r := a.Read(Need{Kind: ConfigMap, Name: ref.Name})
	if !r.IsDone() {
		return "", r
	}
	err := fmt.Errorf("ConfigMap '%s' does not exist, or lacks the label %s: %s", ref.Name, api.LabelConfigMapType, parameterConfigMap)
	if answer.ConfigMap != nil && answer.ConfigMap.Labels[api.LabelConfigMapType] == parameterConfigMap {
		if value, found := answer.ConfigMap.Data[ref.Key]; found {
			return value, flow.Done
		}
		err = fmt.Errorf("ConfigMap '%s' does not have the key '%s'", ref.Name, ref.Key)
	}
	if from.Default != nil {
		return string(*from.Default), flow.Done
	}
	return "", flow.Failed(err)
}

// ReportIsLost asks for a task result that a node still lacks, and reports whether this reconcile has already looked for it.
func (a *Asker) ReportIsLost(nodeID string) bool {
	_, r := a.Get(Need{Kind: Report, Name: nodeID})
	return !r.IsWaiting()
}

// ForMemo returns the need to read or save the cache entry of a memoized node.
func ForMemo(kind Kind, m *api.Memoization) Need {
	return Need{Kind: kind, Name: m.CacheName, Key: m.Key}
}
