package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// The actions of a Resource, which are commands of kubectl.
const (
	Get     = "get"
	Create  = "create"
	Apply   = "apply"
	Delete  = "delete"
	Replace = "replace"
	Patch   = "patch"
)

var actions = []string{Get, Create, Apply, Delete, Replace, Patch}

// Conditions end the wait for an object: all the terms of Success, or any one of Failure.
type Conditions struct{ Success, Failure labels.Requirements }

// CheckAction refuses an unknown action.
func (r *Resource) CheckAction() error {
	if !slices.Contains(actions, r.Action) {
		return fmt.Errorf("action must be one of: %s", strings.Join(actions, ", "))
	}
	return nil
}

// Conditions parses the conditions. A delete leaves no object, so it may have neither conditions nor outputs.
func (c *ResourceCall) Conditions() (Conditions, error) {
	if c.Action == Delete && (c.SuccessCondition != "" || c.FailureCondition != "" || len(c.Outputs) > 0) {
		return Conditions{}, errors.New("successCondition, failureCondition and outputs are not supported for delete action")
	}
	success, errSuccess := parseCondition("success", c.SuccessCondition)
	failure, errFailure := parseCondition("failure", c.FailureCondition)
	return Conditions{success, failure}, errors.Join(errSuccess, errFailure)
}

func parseCondition(which, text string) (labels.Requirements, error) {
	terms, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("%s condition '%.200s' failed to parse: %w", which, text, err)
	}
	return terms, nil
}
