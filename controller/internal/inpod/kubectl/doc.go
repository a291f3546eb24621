// Package kubectl carries out a resource template: it runs one of kubectl's own commands, waits for
// the template's conditions, and takes its outputs. Only oarlock-io links it.
//
// The action and the wait share one client configuration, so both reach the cluster that KUBECONFIG
// or the flags choose. Flags are passed as arguments, and no shell sees them. A request that fails
// for a transient reason is sent again, but only where that cannot do its work twice.
//
// kubectl keeps state in global variables, so a process runs one step at a time.
package kubectl
