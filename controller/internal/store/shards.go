package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/api"
)

// InShard returns the label selector of the objects that bear a shard's label.
func InShard(shard int) string { return api.LabelShard + "=" + strconv.Itoa(shard) }

// There are two ways here to follow only the objects whose UIDs hash to some shards: the API server selects them, or we do.

// ShardSelector returns the shardSelector of one of count shards. It agrees with shard.Of.
func ShardSelector(shard, count int) string {
	// The end of the last range is 2^64.
	bound := func(shard int) *big.Int {
		scaled := new(big.Int).Lsh(big.NewInt(int64(shard)), 64)
		return scaled.Div(scaled, big.NewInt(int64(count)))
	}
	return fmt.Sprintf("shardRange(object.metadata.uid, '0x%016x', '0x%016x')", bound(shard), bound(shard+1))
}

// ServesShards reports whether the API server heeds a shardSelector, which takes its feature gate ShardedListAndWatch.
// A server that cannot be asked is taken not to. This lists a namespace's ConfigMaps, since a list of custom resources does not say.
func (k *Kube) ServesShards(ctx context.Context, namespace string) bool {
	page, err := k.core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{Limit: 1, ShardSelector: ShardSelector(0, 1)})
	return err == nil && page.ShardInfo != nil
}

// WatchSome is Watch, but leaves out most events about objects whose UID is not wanted, without decoding them.
// The caller must still check those that it gets.
func (k *Kube) WatchSome(
	ctx context.Context, resource Resource, namespace string, options metav1.ListOptions, wanted func(uid string) bool,
) (watch.Interface, error) {
	options.Watch = true
	return stream(ctx, k.collection(resource, namespace, options, runtime.ContentTypeJSON), func(body io.ReadCloser) watch.Decoder {
		return jsonEvents(newEventFilter(body, wanted))
	})
}

// eventBuffer holds a typical new workflow, so that its event is judged without being copied.
const eventBuffer = 32 << 10

// An eventFilter passes on a watch's stream, which has an event on each line, without the lines that are surely not wanted.
type eventFilter struct {
	io.Closer
	lines  *bufio.Reader
	wanted func(uid string) bool
	// unread is the rest of the line that is being passed on, and err is what follows it.
	unread []byte
	err    error
}

func newEventFilter(body io.ReadCloser, wanted func(uid string) bool) *eventFilter {
	return &eventFilter{Closer: body, lines: bufio.NewReaderSize(body, eventBuffer), wanted: wanted}
}

func (f *eventFilter) Read(into []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		if f.unread, f.err = f.readLine(); f.err == nil && unwanted(f.unread, f.wanted) {
			f.unread = nil
		}
	}
	n := copy(into, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *eventFilter) readLine() ([]byte, error) {
	line, err := f.lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	line = bytes.Clone(line)
	rest, err := f.lines.ReadBytes('\n')
	return append(line, rest...), err
}

var (
	changeEvents = [][]byte{[]byte(`{"type":"ADDED",`), []byte(`{"type":"MODIFIED",`), []byte(`{"type":"DELETED",`)}
	uidMember    = []byte(`"uid":"`)
)

// unwanted reports whether a line is an event about an object, and has UIDs in it of which none is wanted.
// Only a parser could tell the object's own UID from its owner's, or from one that a tenant has planted. So any may be its own.
func unwanted(line []byte, wanted func(uid string) bool) (found bool) {
	if !slices.ContainsFunc(changeEvents, func(prefix []byte) bool { return bytes.HasPrefix(line, prefix) }) {
		return false
	}
	for {
		_, after, ok := bytes.Cut(line, uidMember)
		if !ok {
			return found
		}
		if uid, _, _ := bytes.Cut(after, []byte(`"`)); wanted(string(uid)) {
			return false
		}
		line, found = after, true
	}
}
