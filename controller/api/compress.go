package api

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"oarlock.dev/oarlock/controller/internal/parse/jsonsize"
	"oarlock.dev/oarlock/controller/internal/parse/jsonwalk"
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
		// The text may be fifty times the size of the nodes that it holds. So it is unpacked twice, and never kept whole.
		var counter jsonsize.Counter
		err := gunzip(s.CompressedNodes, func(text io.Reader) error {
			_, err := io.Copy(&counter, text)
			return err
		})
		if size := counter.Size(); size.Outer > maxNodeCount || size.Large > maxNodeObjects || size.Values > maxNodeValues {
			return fmt.Errorf("status.compressedNodes is over the limit of %d nodes, %d objects or %d values",
				maxNodeCount, maxNodeObjects, maxNodeValues)
		}
		if err == nil {
			err = gunzip(s.CompressedNodes, s.decodeNodes)
		}
		if err != nil {
			return fmt.Errorf("status.compressedNodes is not gzipped JSON of at most %d MiB: %w", maxExpandedNodes>>20, err)
		}
	}
	s.CompressedNodes = ""
	return nil
}

// gunzip lets read have no more than maxExpandedNodes.
func gunzip(packed string, read func(io.Reader) error) error {
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return err
	}
	return read(io.LimitReader(text, maxExpandedNodes))
}

// A fullReader fills the whole buffer if it can. Between tokens, a json.Decoder scans all the spaces that it has
// again after each read, so short reads would make a long run of them cost its square.
type fullReader struct{ io.Reader }

func (r fullReader) Read(into []byte) (int, error) {
	n, err := io.ReadFull(r.Reader, into)
	if n > 0 {
		return n, nil // A gzip.Reader gives its error again.
	}
	return 0, err
}

// decodeNodes reads a node map one node at a time.
func (s *Status) decodeNodes(text io.Reader) error {
	d, nodes := json.NewDecoder(fullReader{text}), map[string]*Node{}
	err := jsonwalk.Members(d, func(id string) error {
		var node *Node
		err := d.Decode(&node)
		nodes[id] = node
		return err
	})
	if err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("text follows the object")
	}
	s.Nodes = nodes
	return nil
}

// CompressNodes returns what CompressedNodes holds for a node map, given as JSON.
func CompressNodes(nodes []byte) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(nodes) // A bytes.Buffer takes everything.
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}
