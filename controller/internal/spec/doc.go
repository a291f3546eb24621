// Package spec holds the workflow language as Go types.
//
// The types list exactly the fields that Oarlock carries out. Package plan decodes
// strictly against them, so a field that is missing here is refused by name and can
// never be silently ignored. Add a field only together with its behaviour.
package spec
