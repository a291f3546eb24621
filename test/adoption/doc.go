// Package adoption follows the migration guide on a real kubelet: it installs the real Argo from its Helm chart, and moves
// busy namespaces to Oarlock and back. `make adoption` runs it, and docs/design/testing.md says what it needs.
package adoption
