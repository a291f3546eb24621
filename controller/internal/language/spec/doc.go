// Package spec holds the workflow language as Go types.
//
// The types list exactly the fields that Oarlock carries out. Package plan decodes
// against them, and warns by name of a field that is missing here, so none is ignored
// in silence. Add a field only together with its behaviour.
package spec
