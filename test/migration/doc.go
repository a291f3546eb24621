// Package migration moves running workflows from Argo's own controller to Oarlock, and back.
// `make migration` runs it, and docs/migration.md says what it needs.
package migration
