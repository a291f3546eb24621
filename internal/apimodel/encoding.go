package apimodel

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// A format is how a reply is written: as JSON and whole, unless its bits say otherwise.
type format int

const (
	asJSON       format = 0
	asProtobuf   format = 1
	onlyMetadata format = 2
	formats             = 4
)

func formatFor(resource, accept string) (f format) {
	first, _, _ := strings.Cut(accept, ",")
	if strings.Contains(first, "as=PartialObjectMetadata") {
		f = onlyMetadata
	}
	if strings.HasPrefix(first, runtime.ContentTypeProtobuf) && (f == onlyMetadata || !isCustom(resource)) {
		f |= asProtobuf
	}
	return f
}

func (f format) contentType() string {
	if f&asProtobuf != 0 {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

func (f format) encode(o runtime.Object) []byte {
	if f&asProtobuf != 0 {
		return encodeProtobuf(o)
	}
	return encodeJSON(o)
}

// view returns as much of an object as the format shows.
func (f format) view(o Object) runtime.Object {
	if f&onlyMetadata == 0 {
		return o
	}
	partial := &metav1.PartialObjectMetadata{ObjectMeta: *metaOf(o)}
	partial.SetGroupVersionKind(metadataKind)
	return partial
}

var (
	protobufCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	metadataKind  = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
)

// A version is a stored object, and each encoding of it that has been asked for.
type version struct {
	Object
	encodings [formats][]byte
}

func (v *version) object() Object {
	if v == nil {
		return nil
	}
	return v.Object
}

func (v *version) encode(f format) []byte {
	if v.encodings[f] == nil {
		v.encodings[f] = f.encode(f.view(v.Object))
	}
	return v.encodings[f]
}

// must is for what cannot fail with the server's own objects.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encodeJSON(o runtime.Object) []byte {
	if c, ok := o.(*Custom); ok {
		return must(c.MarshalJSON())
	}
	return must(JSON.Marshal(o))
}

func encodeProtobuf(o runtime.Object) []byte { return must(runtime.Encode(protobufCodec, o)) }

func decode(resource string, body []byte) (o Object, err error) {
	if isCustom(resource) {
		o, err = ParseCustom(body)
	} else {
		o = must(scheme.Scheme.New(kinds[resource])).(Object)
		err = decodeInto(body, o)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return o, nil
}

func decodeInto(body []byte, into runtime.Object) error {
	if bytes.HasPrefix(body, []byte("{")) {
		return JSON.Unmarshal(body, into)
	}
	_, _, err := protobufCodec.Decode(body, nil, into)
	return err
}

func encodeList(selected selection, items []*version, revision int64, f format) []byte {
	kind, about := kinds[selected.resource], metav1.ListMeta{ResourceVersion: strconv.FormatInt(revision, 10)}
	// A real server selects custom resources too, but does not say so.
	if selected.shards != nil && !isCustom(selected.resource) {
		about.ShardInfo = &metav1.ShardInfo{Selector: selected.shards.String()}
	}
	if f&onlyMetadata != 0 {
		kind = metadataKind
	}
	kind.Kind += "List"
	if f&asProtobuf != 0 {
		list, objects := runtime.Object(&metav1.PartialObjectMetadataList{}), make([]runtime.Object, len(items))
		if f&onlyMetadata == 0 {
			list = must(scheme.Scheme.New(kind))
		}
		for i, item := range items {
			objects[i] = f.view(item.Object)
		}
		list.GetObjectKind().SetGroupVersionKind(kind)
		*list.(metav1.ListMetaAccessor).GetListMeta().(*metav1.ListMeta) = about
		return encodeProtobuf(must(list, meta.SetList(list, objects)))
	}
	texts := make([][]byte, len(items))
	for i, item := range items {
		texts[i] = item.encode(f)
	}
	head := `{"apiVersion":"` + kind.GroupVersion().String() + `","kind":"` + kind.Kind + `","metadata":`
	return slices.Concat([]byte(head), must(JSON.Marshal(&about)), []byte(`,"items":[`), bytes.Join(texts, []byte(",")), []byte("]}"))
}

func encodeStatus(status metav1.Status, f format) []byte {
	status.APIVersion, status.Kind = "v1", "Status"
	return f.encode(&status)
}

// frame returns one event of a watch, given its encoded object.
func frame(kind watch.EventType, object []byte, f format) []byte {
	if f&asProtobuf == 0 {
		return slices.Concat([]byte(`{"type":"`+kind+`","object":`), object, []byte("}\n"))
	}
	text := must((&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: object}}).Marshal())
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
}
