package api

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAFullReaderMakesNoShortRead(t *testing.T) {
	r, into := fullReader{iotest.OneByteReader(strings.NewReader("abcde"))}, make([]byte, 3)
	for _, want := range []string{"abc", "de"} {
		if n, err := r.Read(into); err != nil || string(into[:n]) != want {
			t.Errorf("read %q, with error %v; want %q", into[:n], err, want)
		}
	}
	if n, err := r.Read(into); n > 0 || !errors.Is(err, io.EOF) {
		t.Errorf("at the end, read %d bytes with error %v", n, err)
	}
}
