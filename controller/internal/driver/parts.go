package driver

import (
	"context"
	"io"
	"os"

	"golang.org/x/sync/errgroup"
)

const (
	// A large object is moved in parts, several at once, and none is held in memory.
	partSize     = 32 << 20
	partsAtATime = 4
)

// getParts fills a file from ranges of an object. A part that fails is tried again by itself.
func (e *Env) getParts(ctx context.Context, size int64, into *os.File, open func(ctx context.Context, start, length int64) (io.ReadCloser, error)) error {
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

// rewound returns a reader of its own, from the start.
func rewound(content *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(content, 0, content.Size())
}
