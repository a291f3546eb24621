package lease

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A View is the state of an installation at one revision. It is never changed once made.
type View struct {
	Revision int64
	// Members are oldest first.
	Members []Member
	// Assignment holds the ID of the member that should own each shard. It is nil until a leader publishes one.
	Assignment []string
	// Claims is keyed by shard.
	Claims map[int]Claim

	// assignedAt is the revision at which the assignment last changed.
	assignedAt int64
}

// Leader returns the oldest member, or the zero one if there is none.
func (v View) Leader() Member {
	if len(v.Members) == 0 {
		return Member{}
	}
	return v.Members[0]
}

// A Member is a live session.
type Member struct {
	ID string
	Profile
}

// A Profile is what a member says of itself.
type Profile struct {
	Name string `json:"name"`
	// Shards is the shard count that it works with.
	Shards int `json:"shards"`
	// Leaving means that it wants no shards.
	Leaving       bool   `json:"leaving,omitempty"`
	GossipID      string `json:"gossipID,omitempty"`
	GossipAddress string `json:"gossipAddress,omitempty"`
}

// A Claim is one member's hold on a shard. The zero Claim is nobody's.
type Claim struct {
	Member string
	// Revision tells one claim from the next. It orders nothing across a wipe of etcd.
	Revision int64
}

func claimOf(kv *mvccpb.KeyValue) Claim {
	return Claim{Member: string(kv.Value), Revision: kv.CreateRevision}
}

// assignment is the value of the assignment key.
type assignment struct {
	Members []string `json:"members"`
}

// keys is the prefix of every key that a View is made from.
type keys string

func (k keys) member(id string) string { return string(k) + "members/" + id }
func (k keys) owners() string          { return string(k) + "owners/" }
func (k keys) owner(shard int) string  { return k.owners() + strconv.Itoa(shard) }
func (k keys) assignment() string      { return string(k) + "assignment" }

// view makes a View from the stored keys. It ignores whatever it does not understand, which a newer version may have written.
func (k keys) view(revision int64, stored map[string]*mvccpb.KeyValue) View {
	view := View{Revision: revision, Claims: map[int]Claim{}}
	byAge := func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) }
	for _, kv := range slices.SortedFunc(maps.Values(stored), byAge) {
		key := string(kv.Key)
		if id, ok := strings.CutPrefix(key, k.member("")); ok {
			member := Member{ID: id}
			// A key with no lease would lead for ever.
			if kv.Lease != 0 && json.Unmarshal(kv.Value, &member.Profile) == nil {
				view.Members = append(view.Members, member)
			}
		} else if number, ok := strings.CutPrefix(key, k.owners()); ok {
			if shard, err := strconv.Atoi(number); err == nil {
				view.Claims[shard] = claimOf(kv)
			}
		} else if key == k.assignment() {
			var published assignment
			if json.Unmarshal(kv.Value, &published) == nil {
				view.Assignment = published.Members
			}
			view.assignedAt = kv.ModRevision
		}
	}
	return view
}
