// Package contract tests that the simulation's models behave as the real API server and etcd do.
//
// A contract is a few operations and the outcome that each must have. Every contract is run on the model and on the real
// server, through the same client. Random series of the same operations must then have the same outcomes on both.
package contract
