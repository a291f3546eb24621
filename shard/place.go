package shard

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/buraksezer/consistent"
)

// Place returns a replica for each shard, given where each was before ("" for nowhere).
//
// The replicas' counts differ by one at most, and as few shards move as that
// allows. A consistent-hash ring chooses which move, and where to. The order of
// replicas does not matter. With none, nothing moves.
//
// A replica that is also among suspects neither gains nor loses a shard, and
// the others are levelled without it, unless all are suspects.
func Place(previous, replicas, suspects []string) []string {
	placed := slices.Clone(previous)
	trusted := slices.DeleteFunc(slices.Clone(replicas), func(r string) bool { return slices.Contains(suspects, r) })
	if len(trusted) == 0 {
		trusted = slices.Clone(replicas)
	}
	if len(trusted) == 0 || len(placed) == 0 {
		return placed
	}
	slices.Sort(trusted)
	trusted = slices.Compact(trusted)

	var movable []int
	for shard, replica := range previous {
		if slices.Contains(trusted, replica) || !slices.Contains(replicas, replica) {
			movable = append(movable, shard)
			placed[shard] = ""
		}
	}
	room := quotas(previous, trusted, len(movable))
	// fill places each shard that is still unplaced on the replica that choose names, if that one has room.
	fill := func(choose func(shard int) string) {
		for _, shard := range movable {
			if replica := choose(shard); placed[shard] == "" && room[replica] > 0 {
				placed[shard] = replica
				room[replica]--
			}
		}
	}
	preferred := ring(trusted, len(previous))
	// First, shards stay where the ring wants them too.
	fill(func(shard int) string {
		if previous[shard] != preferred[shard] {
			return ""
		}
		return previous[shard]
	})
	// Then others stay, while there is room.
	fill(func(shard int) string { return previous[shard] })
	// Those that must move go where the ring says or, failing that, wherever there is most room.
	fill(func(shard int) string { return preferred[shard] })
	fill(func(int) string {
		return slices.MaxFunc(trusted, func(a, b string) int { return cmp.Compare(room[a], room[b]) })
	})
	return placed
}

// quotas shares total among the replicas. The remainder goes to those that held most, which spares moves.
func quotas(previous, replicas []string, total int) map[string]int {
	held := map[string]int{}
	for _, replica := range previous {
		held[replica]++
	}
	busiest := slices.SortedStableFunc(slices.Values(replicas), func(a, b string) int { return cmp.Compare(held[b], held[a]) })
	quota := make(map[string]int, len(replicas))
	for rank, replica := range busiest {
		quota[replica] = total / len(replicas)
		if rank < total%len(replicas) {
			quota[replica]++
		}
	}
	return quota
}

// ring returns each shard's owner on a ring of the replicas, which must be distinct and at least one.
func ring(replicas []string, count int) []string {
	members := make([]consistent.Member, len(replicas))
	for i, replica := range replicas {
		members[i] = ringMember(replica)
	}
	// A Load below 1 would leave shards without room, and panic.
	hashes := consistent.New(members, consistent.Config{Hasher: ringHasher{}, PartitionCount: count, ReplicationFactor: 20, Load: 1})
	owners := make([]string, count)
	for shard := range owners {
		owners[shard] = hashes.GetPartitionOwner(shard).String()
	}
	return owners
}

type ringMember string

func (m ringMember) String() string { return string(m) }

type ringHasher struct{}

func (ringHasher) Sum64(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.BigEndian.Uint64(sum[:])
}
