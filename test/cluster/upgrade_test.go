package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/test/internal/rig"
)

// together is how long replicas of two versions share the load.
const together = 20 * time.Second

func TestTheReleasedCommitUpgradesAndRollsBack(t *testing.T) {
	bare(t)
	cluster.Run(t, "helm", slices.Concat([]string{"install", "oarlock", *released}, settings(3, "released"))...)
	awaitRollOut(t, 3)
	// With these values alone, the chart has none of the defaults that it has gained since.
	upgrade := []string{"upgrade", "oarlock", chart, "--reuse-values", "--set", "image=example.com/oarlock:first"}
	t.Run("upgrade", func(t *testing.T) { rollSlowly(t, "first", upgrade...) })
	t.Run("roll back", func(t *testing.T) { rollSlowly(t, "released", "rollback", "oarlock") })
	t.Run("upgrade with the new defaults", func(t *testing.T) { underLoad(t, func() { helm(t, 3, "first") }) })
	t.Run("uninstall", uninstall)
}

// rollSlowly runs Helm under load, and holds the roll-out while both versions own shards.
func rollSlowly(t *testing.T, tag string, args ...string) {
	hold := func(seconds string) {
		kubectl(t, "patch", "deployment", "oarlock-controller", "--patch", `{"spec": {"minReadySeconds": `+seconds+`}}`)
	}
	underLoad(t, func() {
		hold("500")
		cluster.Run(t, "helm", append(args, "--namespace", "oarlock")...)
		rig.Await(t, "both versions to own shards", func() bool { return len(ownersTags(t)) == 2 })
		time.Sleep(together)
		if tags := ownersTags(t); len(tags) != 2 {
			t.Errorf("only %q own shards", tags)
		}
		hold("null")
		awaitRollOut(t, 3)
	})
	if tags := ownersTags(t); !slices.Equal(tags, []string{tag}) {
		t.Errorf("%q own the shards", tags)
	}
}

// ownersTags returns the tags of the images that the shards' owners run.
func ownersTags(t *testing.T) (tags []string) {
	time.Sleep(time.Second)
	owners := map[string]bool{}
	for _, owner := range cluster.Owners(t) {
		owners[owner.Replica] = true
	}
	const format = "jsonpath={range .items[*]}{.metadata.name}={.spec.containers[0].image} {end}"
	for pod := range strings.FieldsSeq(kubectl(t, "get", "pods", "-o", format)) {
		if name, tag, _ := strings.Cut(pod, "=example.com/oarlock:"); owners[name] && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}
