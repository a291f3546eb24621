package store

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"
)

const (
	// gzipHeader is that of a stream with no name and no time.
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	// deflateWindow is how far back compressed text may refer.
	deflateWindow = 32 << 10
	// prefixStep is by how much text each prefix is longer than the one before, at least. Each costs about 100 bytes more.
	prefixStep = 64 << 10
	// maxPrefixes bounds the prefixes that are kept. A change before the first of them has everything compressed again.
	maxPrefixes = 4
)

// compressors holds flate.Writers, which take a megabyte each.
var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // It refuses only an unknown level.
	return w
}}

// A packer makes status.compressedNodes, and compresses only what has changed since the last time.
//
// It puts the finished nodes first, in the order in which it met them, and keeps that part compressed. The next write
// goes on from there. The result is one ordinary gzip stream. The zero value has packed nothing.
type packer struct {
	// last is the latest result, and current says that no node has changed since. It is then used again, because other
	// bytes for the same nodes would make a new generation.
	last    []byte
	current bool
	// prefixes are the places from which its stream can go on, shortest first.
	prefixes []prefix
}

// A prefix is the state of a stream after some nodes.
type prefix struct {
	nodes int
	// length is that of the stream. size and crc are those of the text in it, and tail is the end of that text.
	length, size int
	crc          uint32
	tail         []byte
}

// forget takes a node that is new, has changed or is gone.
func (p *packer) forget(n *encodedNode) {
	p.current = false
	p.prefixes = slices.DeleteFunc(p.prefixes, func(kept prefix) bool { return 0 < n.place && n.place <= kept.nodes })
}

// pack returns the nodes compressed, as a JSON string. room is how long that may be.
func (p *packer) pack(nodes []*encodedNode, memberOf func(*encodedNode) []byte, room int) []byte {
	if p.current {
		return p.last
	}
	resumed := len(p.prefixes) > 0
	p.last, p.current = p.resume(nodes, memberOf), true
	if len(p.last) > room && resumed {
		// A stream that is made in one go is a little shorter.
		p.prefixes = nil
		p.last = p.resume(nodes, memberOf)
	}
	return p.last
}

// appendLast appends the latest result to a workflow's JSON. That is kept anyway, so the packer keeps no copy of its own.
func (p *packer) appendLast(out []byte) []byte {
	start := len(out)
	out = append(out, p.last...)
	p.last = out[start:len(out):len(out)]
	return out
}

// resume compresses the nodes that the longest prefix lacks.
func (p *packer) resume(nodes []*encodedNode, memberOf func(*encodedNode) []byte) []byte {
	from, stream := prefix{length: len(gzipHeader)}, []byte(gzipHeader)
	if len(p.prefixes) > 0 {
		from = p.prefixes[len(p.prefixes)-1]
		stream, _ = base64.StdEncoding.AppendDecode(make([]byte, 0, len(p.last)), bytes.Trim(p.last, `"`)) // It is of our making.
	}
	s := resumeStream(stream, from)
	var open []*encodedNode
	for _, n := range nodes {
		switch {
		case 0 < n.place && n.place <= from.nodes:
			if !n.stored {
				n.member = nil
			}
		case n.node.Phase.Finished():
			s.add(memberOf(n))
			n.place = s.nodes
		default:
			n.place, open = 0, append(open, n)
		}
	}
	if s.size-from.size >= prefixStep {
		p.prefixes = append(p.prefixes, s.cut())
		p.prefixes = slices.Delete(p.prefixes, 0, max(0, len(p.prefixes)-maxPrefixes))
	}
	for _, n := range open {
		s.add(memberOf(n))
	}
	stream = s.close()
	quoted := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(stream))+len(`""`)), '"')
	return append(base64.StdEncoding.AppendEncode(quoted, stream), '"')
}

// A nodeStream writes a JSON object as gzip. Its writes go to memory, so none fails.
type nodeStream struct {
	prefix
	out     *bytes.Buffer
	deflate *flate.Writer
}

func resumeStream(stream []byte, from prefix) *nodeStream {
	s := &nodeStream{prefix: from, out: bytes.NewBuffer(stream[:from.length]), deflate: compressors.Get().(*flate.Writer)}
	s.tail = slices.Clone(from.tail)
	// The compressor reads the tail again, so that what follows can refer to it. What it makes of it is there already.
	s.deflate.Reset(s.out)
	_, _ = s.deflate.Write(s.tail)
	_ = s.deflate.Flush()
	s.out.Truncate(from.length)
	return s
}

func (s *nodeStream) add(member []byte) {
	if s.nodes++; s.nodes == 1 {
		s.write([]byte("{"))
	} else {
		s.write([]byte(","))
	}
	s.write(member)
}

func (s *nodeStream) write(text []byte) {
	_, _ = s.deflate.Write(text)
	s.size, s.crc = s.size+len(text), crc32.Update(s.crc, crc32.IEEETable, text)
	if s.tail = append(s.tail, text...); len(s.tail) > 2*deflateWindow {
		s.tail = slices.Delete(s.tail, 0, len(s.tail)-deflateWindow)
	}
}

// cut returns what has been written as a prefix.
func (s *nodeStream) cut() prefix {
	_ = s.deflate.Flush()
	kept := s.prefix
	kept.length, kept.tail = s.out.Len(), slices.Clone(s.tail[max(0, len(s.tail)-deflateWindow):])
	return kept
}

// close returns the whole stream.
func (s *nodeStream) close() []byte {
	s.write([]byte("}"))
	_ = s.deflate.Close()
	compressors.Put(s.deflate)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(s.out.Bytes(), s.crc), uint32(s.size))
}
