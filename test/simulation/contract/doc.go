// Package contract holds the simulation's models to the real API server and etcd.
//
// A contract is a few operations and what must come of each. Every one is run on the model
// and on the real server, through the same client. Random series of the same operations
// must then go alike on both.
package contract
