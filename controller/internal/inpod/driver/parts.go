package driver

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime"
	"os"
	"path"

	"golang.org/x/sync/errgroup"
)

const (
	// A large object is moved in parts, several at once, and none is held in memory.
	partSize     = 32 << 20
	partsAtATime = 4
)

var errChanged = errors.New("the object changed while it was being read")

// rangeOpener starts the download of one part of an object.
type rangeOpener func(ctx context.Context, start, length int64) (io.ReadCloser, error)

// partSender uploads the part with index i.
type partSender func(ctx context.Context, i int, part *io.SectionReader) error

// byteRange returns the value of a Range header.
func byteRange(start, length int64) string { return fmt.Sprintf("bytes=%d-%d", start, start+length-1) }

// getParts fills a file from ranges of an object. A part that fails is tried again by itself.
func (e *Env) getParts(ctx context.Context, size int64, into *os.File, open rangeOpener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtATime)
	for start := int64(0); start < size; start += partSize {
		length := min(partSize, size-start)
		group.Go(func() error {
			return e.Retry(ctx, func() error {
				part, err := open(ctx, start, length)
				if err != nil {
					return err
				}
				defer part.Close()
				_, err = io.CopyN(io.NewOffsetWriter(into, start), part, length)
				return err
			})
		})
	}
	return group.Wait()
}

// split cuts content into parts of the given size, or into larger ones if there would be more than limit.
func split(content *io.SectionReader, size, limit int64) (parts []*io.SectionReader) {
	size = max(size, content.Size()/limit+1)
	for start := int64(0); start < content.Size(); start += size {
		parts = append(parts, io.NewSectionReader(content, start, min(size, content.Size()-start)))
	}
	return parts
}

// putParts sends several parts at once. A part that fails is tried again by itself.
func (e *Env) putParts(ctx context.Context, parts []*io.SectionReader, atATime int, send partSender) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atATime)
	for i, part := range parts {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return e.Retry(ctx, func() error { return send(ctx, i, rewound(part)) })
		})
	}
	return group.Wait()
}

// checksum returns a digest in base64, as the stores write it.
func checksum(digest hash.Hash, content *io.SectionReader) (string, error) {
	_, err := io.Copy(digest, rewound(content))
	return base64.StdEncoding.EncodeToString(digest.Sum(nil)), err
}

func contentType(key string) string {
	return cmp.Or(mime.TypeByExtension(path.Ext(key)), "application/octet-stream")
}

// rewound returns a reader of its own, from the start.
func rewound(content *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(content, 0, content.Size())
}
