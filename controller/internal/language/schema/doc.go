// Package schema makes the JSON Schemas in schemas/ from the Go types into which files are decoded.
//
// A schema checks the names of fields, the types of values, and choices. It leaves the rest to validation, so that an
// editor marks nothing that is right. No program links this package: `make manifests` runs its test to write the files.
package schema
