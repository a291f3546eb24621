package shard

import (
	"hash/fnv"
	"math/bits"
)

// Of returns the shard of the object with this UID: the top bits of the UID's
// 64-bit FNV-1a hash. The count is a power of two.
func Of(uid string, count int) int {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(uid))
	top, _ := bits.Mul64(hash.Sum64(), uint64(count))
	return int(top)
}
