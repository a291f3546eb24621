// Package exechelper is oarlock-exec, the helper that runs inside a step's pod.
//
// It runs one container's command under a wire.Task and exits with that
// command's code: 128 plus the number of a fatal signal, 143 in place of 0 if the
// container was sent SIGTERM, or 64 if it could not run it. The containers of a
// pod learn of each other's end through file locks in a shared volume, which the
// kernel releases however a container dies.
//
// Artifacts and logs are only packed here. oarlock-io, which alone holds the store's
// credentials, takes them from the shared volume through a [Companion].
//
// It runs on Linux, as any user, with a read-only root, and depends on the
// standard library and x/sys alone.
package exechelper
