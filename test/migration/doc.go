// Package migration tests Oarlock with the real programs of one version of Argo. It acts on workflows through
// that version's CLI, and moves running workflows from its controller to Oarlock, and back.
// `make migration` runs it, and docs/design/testing.md says what it needs.
package migration
