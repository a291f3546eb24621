// Package iohelper is oarlock-io, the helper that moves a step's artifacts, and does the work of resource, HTTP, data
// and plugin templates.
//
// It does one job.Job, in a container of its own, so that no credential enters the user's container. Whatever the
// user's containers could have written is read and written through an [os.Root], so a symbolic link that they leave
// cannot lead it to its own files. An output is reported only once all of it is stored, and an input appears at its
// path only once all of it is fetched.
//
// It exits with 0, or with 64 and the cause as its termination message. It runs on Linux.
package iohelper
