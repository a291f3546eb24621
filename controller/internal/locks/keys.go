package locks

import (
	"hash/fnv"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// The keys in etcd, under the installation's prefix.
const (
	// ticketsFolder is followed by NAMESPACE/NAME/UID.
	ticketsFolder = "permits/tickets/"
	// turnsFolder is followed by the number of a turn key. Every grant rewrites the one that its lock hashes to.
	turnsFolder = "permits/turns/"
	// RestoredFolder is followed by a shard, and the key says that the shard's tickets are complete. After another
	// controller has granted locks, these keys must be deleted, so that nothing is granted until its holders have tickets.
	RestoredFolder = "permits/restored/"
)

// maxKeyLength is room for the longest namespace, name and UID.
const maxKeyLength = 512

// turnKeys is how many turn keys all locks share. If each lock had its own, the keys of unused locks would pile up.
const turnKeys = 32

func ticketKey(key store.Key) string { return ticketsFolder + key.String() + "/" + string(key.UID) }

// hasTicketKey reports whether a workflow can have a ticket. Every real one can, but a tenant's own pod may name
// anything as its owner. The key of such a ticket could not be parsed, so nobody would ever delete it.
func hasTicketKey(key store.Key) bool {
	parsed, ok := workflowOf(ticketKey(key))
	return ok && parsed == key && len(ticketKey(key)) <= maxKeyLength
}

// workflowOf undoes ticketKey.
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
