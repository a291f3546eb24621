// Package api holds the argoproj.io/v1alpha1 objects as clients see them: the
// envelope, the status, and the names that clients recompute.
//
// A spec stays raw JSON here, so that a workflow with a broken spec can still be
// read and failed, and so that writing it back cannot alter what the user wrote.
// The package does no I/O and reads no clock.
package api
