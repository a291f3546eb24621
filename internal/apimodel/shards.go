package apimodel

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/sharding"
)

// shardRange is one term of a shardSelector, as clients write it. A real server parses CEL.
var shardRange = regexp.MustCompile(`^shardRange\((object\.metadata\.(?:uid|namespace)), '(0x[0-9a-f]{16})', '(0x1?[0-9a-f]{16})'\)$`)

// parseShards returns nil for an empty text.
func parseShards(text string) (sharding.Selector, error) {
	if text == "" {
		return nil, nil
	}
	var ranges []sharding.ShardRangeRequirement
	for term := range strings.SplitSeq(text, " || ") {
		parts := shardRange.FindStringSubmatch(term)
		if parts == nil || len(ranges) > 0 && parts[1] != ranges[0].Key {
			return nil, unmodelled("the shard selector " + text)
		}
		ranges = append(ranges, sharding.ShardRangeRequirement{Key: parts[1], Start: parts[2], End: parts[3]})
	}
	return sharding.NewSelector(ranges...), nil
}
