package main

import (
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/internal/install"
)

func TestShardTable(t *testing.T) {
	now := time.Now()
	var out strings.Builder
	err := printOwners(&out, []install.Owner{
		{Shard: 0, Replica: "a\x1b[2J", Epoch: 12, Since: now.Add(-90 * time.Second)},
		{Shard: 1, Epoch: 3},
	}, now)
	want := `SHARD   OWNER      EPOCH   AGE
0       a\x1b[2J   12      90s
1       <none>     3       -
`
	if err != nil || out.String() != want {
		t.Errorf("got %v:\n%s", err, &out)
	}
}
