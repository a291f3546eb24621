// Package image asks a registry what an image runs.
//
// Only a wrapped container with no command needs this. The image's name comes from a user, who must not be able to use
// the controller to explore its network. So a look-up:
//   - uses only that user's pull secrets;
//   - never connects to a link-local or cloud metadata address, or to one of the replica's own;
//   - never repeats what a server said;
//   - does not even tell whether a private address answered, unless it is a registry.
package image
