// Package e2e tests real replicas, with the permissions of the manifests, on a real API
// server, with steps that really run. docs/design/testing.md says how to run it.
//
// Tests that hurt a replica or measure a wait run one at a time; the rest then run side by side.
package e2e
