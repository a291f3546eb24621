// Package manifest reads users' YAML and JSON files, and lints the workflows in them.
//
// [Read] gives each object as the JSON that kubectl would send, and remembers where its fields were written. [Lint]
// runs the controller's own validation, and maps each fault back to a file, line and column. [Fix] rewrites the fields
// that Argo 4 has dropped.
//
// None of them trusts its input: size, nesting and aliases are bounded, and no [Problem] can carry a terminal escape.
package manifest
