// Package exechelper is oarlock-exec, the helper that runs inside a step's pod.
//
// It runs one container's command as a wire.Task says, and exits with that command's code. The exceptions are 128 plus
// the number of a fatal signal, 143 in place of 0 if the container was sent SIGTERM, and 64 if the command could not be
// run.
//
// The containers of a pod learn of each other's end through file locks in a shared volume. Take a main container with a
// sidecar. The helper in main locks a file while its command runs, and the helper in the sidecar waits for that lock.
// When the command ends, the helper in main writes the exit code into the file and unlocks it. If main is killed
// instead, the kernel unlocks the file, which is then empty. Either way the sidecar's helper wakes, and stops the
// sidecar.
//
// Artifacts and logs are only packed here. oarlock-io, which alone holds the store's
// credentials, takes them from the shared volume through a [Companion].
//
// It runs on Linux, as any user, with a read-only root, and depends on the
// standard library and x/sys alone.
package exechelper
