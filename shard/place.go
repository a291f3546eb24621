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
	return Constraints{Suspects: suspects}.Place(previous, replicas)
}

// Constraints say how a placement is to depart from a level one.
type Constraints struct {
	// Suspects are as for [Place].
	Suspects []string
	// Limits holds the most shards that a replica is to have. The other replicas are levelled over the rest.
	// If the limits leave no room for every shard, the replicas that have fewest exceed theirs.
	Limits map[string]int
	// Pinned shards are the last that their replicas give up.
	Pinned []int
}

// Place is like the function [Place], within the constraints.
func (c Constraints) Place(previous, replicas []string) []string {
	placed := slices.Clone(previous)
	trusted := slices.DeleteFunc(slices.Clone(replicas), func(r string) bool { return slices.Contains(c.Suspects, r) })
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
	room := quotas(previous, trusted, len(movable), c.Limits)
	// fill places each shard that is still unplaced on the replica that choose names, if that one has room.
	fill := func(choose func(shard int) string) {
		for _, shard := range movable {
			if replica := choose(shard); placed[shard] == "" && room[replica] > 0 {
				placed[shard] = replica
				room[replica]--
			}
		}
	}
	stay := func(wanted func(shard int) bool) {
		fill(func(shard int) string {
			if !wanted(shard) {
				return ""
			}
			return previous[shard]
		})
	}
	preferred := ring(trusted, len(previous))
	// Pinned shards stay first, then those that the ring wants where they are, and then others while there is room.
	stay(func(shard int) bool { return slices.Contains(c.Pinned, shard) })
	stay(func(shard int) bool { return previous[shard] == preferred[shard] })
	stay(func(int) bool { return true })
	// Those that must move go where the ring says or, failing that, wherever there is most room.
	fill(func(shard int) string { return preferred[shard] })
	fill(func(int) string {
		return slices.MaxFunc(trusted, func(a, b string) int { return cmp.Compare(room[a], room[b]) })
	})
	return placed
}

// quotas shares total among the replicas. The remainder goes to those that held most, which spares moves.
func quotas(previous, replicas []string, total int, limits map[string]int) map[string]int {
	held := map[string]int{}
	for _, replica := range previous {
		held[replica]++
	}
	busiest := slices.SortedStableFunc(slices.Values(replicas), func(a, b string) int { return cmp.Compare(held[b], held[a]) })
	quota := make(map[string]int, len(replicas))
	open := slices.Clone(busiest)
	for range total {
		open = slices.DeleteFunc(open, func(replica string) bool {
			limit, limited := limits[replica]
			return limited && quota[replica] >= limit
		})
		takers := open
		if len(open) == 0 {
			takers = busiest
		}
		quota[slices.MinFunc(takers, func(a, b string) int { return cmp.Compare(quota[a], quota[b]) })]++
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
