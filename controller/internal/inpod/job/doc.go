// Package job is what the controller asks of oarlock-io: the files to move, or the call to make.
//
// A [Job] travels in an environment variable, with every tag expanded and every location complete.
// The answer is a wire.Report. As there, the format only ever gains fields, and a helper refuses
// a job that has one it does not know. The package does no I/O.
package job
