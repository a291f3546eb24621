// Package job is what the controller asks of oarlock-io: the files to move, or the call to make.
//
// A [Job] is passed in an environment variable, with every tag expanded and every location complete. The answer is a
// wire.Report. As in package wire, the format only ever gains fields, and a helper refuses a job with a field that it
// does not know. The package does no I/O.
package job
