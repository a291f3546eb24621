package lease

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// This file serves the code that keeps permits in etcd. Their keys have no lease, so they outlive sessions,
// and this package does not know what they mean. It offers the installation's keys, and transactions on
// them, as plain data. Every key here is relative to the installation's prefix.

// An Entry is a key as etcd has it. A key that does not exist has version 0.
type Entry struct {
	Key, Value string
	// Revision is that of its last change, and Version counts its changes.
	Revision, Version int64
}

// Changes bring a copy of the installation's keys up to a revision.
type Changes struct {
	Revision int64
	// Whole says that Entries replace the copy.
	Whole   bool
	Entries []Entry
}

// A Txn makes all its writes at once, if the claim stands and every condition holds.
type Txn struct {
	Shard int
	Claim Claim
	If    []Condition
	Then  []Write
	// Else names keys to read if the writes are refused.
	Else []string
}

// A Condition holds if a key last changed at Revision, which is 0 for one that does not
// exist. If VersionBelow is set, it holds instead if the key's version is below that.
type Condition struct {
	Key                    string
	Revision, VersionBelow int64
}

// A Write sets a key, or deletes it if the value is empty.
type Write struct{ Key, Value string }

// An Outcome is etcd's answer to a Txn.
type Outcome struct {
	Written  bool
	Revision int64
	// Read has an entry for each key of Else, unless Written.
	Read []Entry
}

// OwnedShard reports whether a key is a shard's claim, and of which shard. The shard has an owner while that key exists.
func OwnedShard(key string) (shard int, ok bool) {
	number, ok := strings.CutPrefix(key, keys(shardingFolder).owners())
	shard, err := strconv.Atoi(number)
	return shard, ok && err == nil
}

// Commit runs a transaction. After an error it may have been carried out, or may yet be.
func (s *Session) Commit(ctx context.Context, txn Txn) (Outcome, error) {
	// The revision alone would not do: after a wipe of etcd, another member's claim may have the same one.
	owner := s.keys.owner(txn.Shard)
	conditions := []clientv3.Cmp{
		clientv3.Compare(clientv3.Value(owner), "=", txn.Claim.Member),
		clientv3.Compare(clientv3.CreateRevision(owner), "=", txn.Claim.Revision),
	}
	for _, c := range txn.If {
		conditions = append(conditions, c.compare(s.root))
	}
	var writes, reads []clientv3.Op
	for _, w := range txn.Then {
		writes = append(writes, w.op(s.root))
	}
	for _, key := range txn.Else {
		reads = append(reads, clientv3.OpGet(s.root+key))
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.client.Txn(ctx).If(conditions...).Then(writes...).Else(reads...).Commit()
	if err != nil {
		return Outcome{}, fmt.Errorf("writing to etcd: %w", err)
	}
	outcome := Outcome{Written: reply.Succeeded, Revision: reply.Header.Revision}
	for i := 0; !reply.Succeeded && i < len(txn.Else); i++ {
		entry := Entry{Key: txn.Else[i]}
		if found := reply.Responses[i].GetResponseRange().Kvs; len(found) > 0 {
			entry = s.entry(found[0])
		}
		outcome.Read = append(outcome.Read, entry)
	}
	return outcome, nil
}

func (c Condition) compare(root string) clientv3.Cmp {
	if c.VersionBelow > 0 {
		return clientv3.Compare(clientv3.Version(root+c.Key), "<", c.VersionBelow)
	}
	return clientv3.Compare(clientv3.ModRevision(root+c.Key), "=", c.Revision)
}

func (w Write) op(root string) clientv3.Op {
	if w.Value == "" {
		return clientv3.OpDelete(root + w.Key)
	}
	return clientv3.OpPut(root+w.Key, w.Value)
}

// Mirror calls observe with all the installation's keys, and then with each change in
// order, until the session ends.
func (s *Session) Mirror(observe func(Changes)) {
	s.stream(s.root, func(b batch) {
		changes := Changes{Revision: b.revision, Whole: b.whole, Entries: make([]Entry, len(b.changed))}
		for i, kv := range b.changed {
			changes.Entries[i] = s.entry(kv)
		}
		observe(changes)
	})
}

func (s *Session) entry(kv *mvccpb.KeyValue) Entry {
	return Entry{Key: strings.TrimPrefix(string(kv.Key), s.root), Value: string(kv.Value), Revision: kv.ModRevision, Version: kv.Version}
}
