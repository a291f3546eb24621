// Package etcdmember prepares a member of the bundled etcd for its start, so that one that has lost its volume is replaced by itself.
//
// etcd's image has no shell, and etcd must be told whether it founds a cluster or joins one. So an init container runs
// [Prepare], which writes etcd's configuration file with the answer:
//
//   - A member that has data needs no answer, and waits for nothing.
//   - If another member knows of a cluster that has run, this one joins it. It first has its old identity removed,
//     because it has forgotten its votes and its log. That needs a quorum, and it waits for one.
//   - If the others have no data either, they found a cluster together. Each must say so itself: silence may hide a cluster.
package etcdmember
