package store

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
)

// An update in protobuf costs the API server a third less than any patch, which it applies in
// JSON. So the reply to a create is kept until the pod is ungated, and sent back without the
// gate. It is edited as bytes, so that fields newer than our types survive.

// A pod beyond these limits on the replies that are kept is patched instead.
const (
	maxFreshPods    = 1024
	maxFreshPodSize = 32 << 10
)

// Field numbers in Kubernetes' protobuf messages.
const (
	envelopeType, envelopeContent protowire.Number = 1, 2
	podMetadata, podSpec          protowire.Number = 1, 2
	metadataManagedFields         protowire.Number = 17
	specSchedulingGates           protowire.Number = 38
)

const envelopePrefix = "k8s\x00"

// freshPod names one version of one pod.
type freshPod struct{ uid, version string }

func freshKey(p *corev1.Pod) freshPod { return freshPod{string(p.UID), p.ResourceVersion} }

func (k *Kube) pods(verb, namespace string) *rest.Request {
	return k.core.Core.Verb(verb).Namespace(namespace).Resource("pods")
}

// keepFresh keeps the reply to a create, if all that its pod waits for is our gate.
func (k *Kube) keepFresh(p *corev1.Pod, reply []byte) {
	if len(reply) <= maxFreshPodSize && slices.Equal(p.Spec.SchedulingGates, []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}) {
		k.fresh.Add(freshKey(p), reply)
	}
}

// errNotFresh says that a pod has to be ungated by a patch.
var errNotFresh = errors.New("the pod is not as it was created")

// ungateFresh ungates a pod by an update, which is conditional on its UID and version.
func (k *Kube) ungateFresh(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	reply, ok := k.fresh.Get(freshKey(p))
	if !ok {
		return nil, errNotFresh
	}
	k.fresh.Remove(freshKey(p))
	body, ok := ungated(reply.([]byte))
	if !ok {
		return nil, errNotFresh
	}
	after := &corev1.Pod{}
	err := k.pods(http.MethodPut, p.Namespace).Name(p.Name).SetHeader("Content-Type", runtime.ContentTypeProtobuf).Body(body).Do(ctx).Into(after)
	if err != nil && !Unanswered(err) {
		return nil, errNotFresh
	}
	return after, err
}

// admission is the metadata that an ungating adds. One empty entry stops the tracking of fields.
var admission, _ = (&metav1.ObjectMeta{
	Annotations: map[string]string{api.AnnotationAdmitted: "true"}, ManagedFields: []metav1.ManagedFieldsEntry{{}},
}).Marshal()

// ungated returns an encoded pod as PodChange.Ungate leaves it, less the status, which an update ignores.
func ungated(encoded []byte) ([]byte, bool) {
	envelope, ok := bytes.CutPrefix(encoded, []byte(envelopePrefix))
	kind, _ := split(envelope, envelopeType)
	content, _ := split(envelope, envelopeContent)
	metadata, _ := split(content, podMetadata)
	spec, _ := split(content, podSpec)
	_, metadata = split(metadata, metadataManagedFields)
	gate, spec := split(spec, specSchedulingGates)

	// Messages that are joined merge, and the later one's plain fields win.
	content = appendField(appendField(nil, podMetadata, slices.Concat(admission, metadata)), podSpec, spec)
	envelope = appendField(appendField([]byte(envelopePrefix), envelopeType, kind), envelopeContent, content)
	return envelope, ok && gate != nil && metadata != nil
}

// split returns the last value of a message's field, and the message without that field.
// Both are nil if the message is malformed.
func split(message []byte, field protowire.Number) (value, others []byte) {
	others = make([]byte, 0, len(message))
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, nil
		}
		if number == field {
			value, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):length])
		} else {
			others = append(others, message[:length]...)
		}
		message = message[length:]
	}
	return value, others
}

func appendField(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}
