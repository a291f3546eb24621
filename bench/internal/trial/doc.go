// Package trial makes one measurement: one engine does one piece of work, in a fresh environment.
//
// The measurement starts once the engine has run a first workflow and the API server has gone quiet. Speed is measured until
// the last workflow finishes. Costs are measured until the engine has also cleaned up.
package trial
