package store

import (
	"context"
	"fmt"
	"io"

	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
)

// acceptMetadata is the Accept header that leaves out an object's content. Kubernetes' garbage collector watches in this
// very form, so the API server encodes each event once for both.
const acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

var metadataCodec = protobuf.NewSerializer(metascheme.Scheme, metascheme.Scheme)

// metadataDecoder reads what acceptMetadata asks for as an Object with no JSON.
type metadataDecoder struct{}

func (metadataDecoder) Decode(data []byte, _ *schema.GroupVersionKind, _ runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	decoded, kind, err := metadataCodec.Decode(data, nil, nil)
	if partial, ok := decoded.(*metav1.PartialObjectMetadata); ok {
		partial.ManagedFields = nil
		return &Object{ObjectMeta: partial.ObjectMeta}, kind, err
	}
	return decoded, kind, err
}

func sendForMetadata(ctx context.Context, request *rest.Request) (*Object, error) {
	body, err := send(ctx, request.SetHeader("Accept", acceptMetadata))
	if err != nil {
		return nil, err
	}
	decoded, _, err := metadataDecoder{}.Decode(body, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	o, ok := decoded.(*Object)
	if !ok {
		return nil, fmt.Errorf("the reply is a %T, not an object's metadata", decoded)
	}
	return o, nil
}

func metadataEvents(body io.ReadCloser) watch.Decoder {
	frames := protobuf.LengthDelimitedFramer.NewFrameReader(body)
	events := streaming.NewDecoder(frames, protobuf.NewRawSerializer(metascheme.Scheme, metascheme.Scheme))
	return restwatch.NewDecoder(events, metadataDecoder{})
}
