package proxy

import (
	"bytes"
	"io"
	"time"
)

// maxDelayedChunks is far more than a watch delivers within any delay that a test sets.
const maxDelayedChunks = 4096

// watchBody forwards a watch directly until the first delay is set, so that there is no extra copy without a fault.
type watchBody struct {
	io.ReadCloser
	delay func() time.Duration
	late  bool
}

func (b *watchBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if b.late || n == 0 || b.delay() == 0 {
		return n, err
	}
	b.late = true
	b.ReadCloser = delayed(struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(bytes.Clone(buffer[:n])), b.ReadCloser), b.ReadCloser}, b.delay)
	return b.ReadCloser.Read(buffer)
}

// delayed passes a stream on with each piece late by the delay at its arrival. Delays overlap; they do not add up.
func delayed(source io.ReadCloser, delay func() time.Duration) io.ReadCloser {
	type chunk struct {
		data []byte
		due  time.Time
		err  error
	}
	chunks := make(chan chunk, maxDelayedChunks)
	go func() {
		defer close(chunks)
		buffer := make([]byte, chunkSize)
		for err := error(nil); err == nil; {
			var n int
			n, err = source.Read(buffer)
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay()), err}
		}
	}()
	out, in := io.Pipe()
	go func() {
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if _, err := in.Write(c.data); err != nil || c.err != nil {
				in.CloseWithError(c.err)
				source.Close()
			}
		}
	}()
	return out
}
