// Package archive keeps finished workflows, and nodes that outgrow their workflow, in the
// SQL tables that Argo Server reads.
//
// It takes over a database that Argo's controller has used, and sets up a new one just as
// that would, down to the version in schema_history. So either can follow the other.
// Every write may be repeated, and none replaces a later result with an earlier one.
package archive
