// Package shard divides objects among shards, and shards among replicas.
//
// Of and the placements are pure. Gossip tells replicas of each other, and only advises:
// it may be late, wrong or silent, and nothing that it says grants or ends
// the ownership of a shard.
package shard
