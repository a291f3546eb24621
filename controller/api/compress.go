package api

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
)

// These bound what a crafted compressedNodes can make a reader allocate. Real node maps shrink
// about twentyfold, and an object holds 1.5 MiB at most.
const (
	maxExpandedNodes = 64 << 20
	maxNodeCount     = 150_000
	maxNodeObjects   = 1_500_000
	maxNodeValues    = 5_000_000
)

// ExpandNodes moves CompressedNodes into Nodes. As in Argo's clients, Nodes wins
// when both are set.
func (s *Status) ExpandNodes() error {
	if len(s.Nodes) == 0 && s.CompressedNodes != "" {
		text, err := gunzip(s.CompressedNodes)
		if size := jsonsize.Of(text); size.Outer > maxNodeCount || size.Large > maxNodeObjects || size.Values > maxNodeValues {
			return fmt.Errorf("status.compressedNodes is over the limit of %d nodes, %d objects or %d values",
				maxNodeCount, maxNodeObjects, maxNodeValues)
		}
		if err == nil {
			err = json.Unmarshal(text, &s.Nodes)
		}
		if err != nil {
			return fmt.Errorf("status.compressedNodes is not gzipped JSON of at most %d MiB: %w", maxExpandedNodes>>20, err)
		}
	}
	s.CompressedNodes = ""
	return nil
}

// gunzip returns no more than maxExpandedNodes.
func gunzip(packed string) ([]byte, error) {
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(text, maxExpandedNodes))
}

// CompressNodes returns what CompressedNodes holds for a node map, given as JSON.
func CompressNodes(nodes []byte) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(nodes) // A bytes.Buffer takes everything.
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}
