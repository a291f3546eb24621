// Package trial makes one measurement: one engine, given one piece of work, at a site that nothing has used.
//
// The clock starts when the engine has run a first workflow and the API server has gone quiet. It stops for the
// speed when the last workflow finishes, and for the costs only when the engine has also cleaned up.
package trial
