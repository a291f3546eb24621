// Package environment prepares the place of one trial, and removes it: a fresh embedded cluster, or a new namespace in the
// user's own, with the settings that a controller reads and a proxy through which it reaches the API server.
//
// In the user's cluster nothing outside that namespace is written. The namespace's name is also an instance ID,
// so a controller that is installed there passes over the harness's workflows and pods.
package environment
