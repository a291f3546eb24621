// Package image asks a registry what an image runs.
//
// Only a wrapped container with no command needs this. The image's name comes
// from a user, so a look-up uses only that user's pull secrets, never reaches a
// link-local or cloud metadata address or the replica's own host, and never repeats what a
// server said. Of a private address that is no registry, it does not even tell whether it answered.
package image
