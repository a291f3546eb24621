package locks

import (
	"hash/fnv"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The keys, under the installation's prefix.
const (
	// ticketsFolder is followed by NAMESPACE/NAME/UID.
	ticketsFolder = "permits/tickets/"
	// turnsFolder is followed by a number. Whoever takes a permit rewrites the key that its lock hashes to.
	turnsFolder = "permits/turns/"
	// RestoredFolder is followed by a shard, whose tickets agree with Kubernetes from then on. Its keys must
	// be deleted after another controller has granted locks, so that none is granted until its holders are counted.
	RestoredFolder = "permits/restored/"
)

// maxKeyLength is room for the longest namespace, name and UID.
const maxKeyLength = 512

// turnKeys is how many keys all locks share. One for each lock would outlive it.
const turnKeys = 32

func ticketKey(key store.Key) string { return ticketsFolder + key.String() + "/" + string(key.UID) }

// hasTicketKey is false of what only a tenant's own pod could name as its workflow. Its ticket could not be read back, and so never deleted.
func hasTicketKey(key store.Key) bool {
	parsed, ok := workflowOf(ticketKey(key))
	return ok && parsed == key && len(ticketKey(key)) <= maxKeyLength
}

func workflowOf(key string) (store.Key, bool) {
	rest, ok := strings.CutPrefix(key, ticketsFolder)
	parts := strings.Split(rest, "/")
	if !ok || len(parts) != 3 {
		return store.Key{}, false
	}
	return store.Key{Namespace: parts[0], Name: parts[1], UID: types.UID(parts[2])}, true
}

func turnKey(lock permit.Lock) string {
	hash := fnv.New32a()
	hash.Write([]byte(lock))
	return turnsFolder + strconv.Itoa(int(hash.Sum32()%turnKeys))
}
