// Package iohelper is oarlock-io, the helper that moves a step's files and carries out the
// templates that call out: resource, HTTP, data and plugin.
//
// It does one job.Job, in a container of its own, so that no credential enters the user's.
// Whatever the user's containers could have written is read and written through an [os.Root],
// so no link that they leave can lead it to its own files. An artifact is reported only once it
// is stored whole, and shows at its path only once it is fetched whole.
//
// It exits with 0, or with 64 and the cause as its termination message. It runs on Linux.
package iohelper
