// Package tarball turns a file or folder into an archive in Argo's layout, and back.
//
// An archive holds one top-level entry, named as the last part of the path that was packed.
// Unpacking writes only through an [os.Root], so no name or link leads out of the target, and
// stops at a [Limit]. Memory does not grow with the size of a file.
//
// The package uses the standard library alone, since oarlock-exec links it.
package tarball
