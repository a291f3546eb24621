// Package spec holds the workflow language as Go types.
//
// The types list exactly the fields that Oarlock carries out. Package plan decodes a spec into them, and warns by name
// of each field that they lack, so no field is ignored in silence. Add a field only together with its behaviour. To add
// a type of template, start at [TemplateTypes].
package spec
