package driver

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api/storage"
)

// pluginService is the gRPC service that an artifact plugin offers. The field numbers in this file are those of its messages.
const pluginService = "/artifact.ArtifactService/"

// message is a protocol buffer. Its methods append a field, unless that has its zero value.
type message []byte

func (m message) text(field protowire.Number, value string) message {
	if value == "" {
		return m
	}
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) nested(field protowire.Number, value message) message {
	return m.text(field, string(value))
}

func (m message) number(field protowire.Number, value int32) message {
	if value == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func (m message) flag(field protowire.Number, value bool) message {
	if !value {
		return m
	}
	return m.number(field, 1)
}

// artifactMessage describes an artifact to its plugin. References have been followed by now, so their fields stay empty.
func artifactMessage(a *storage.Artifact) message {
	p := a.Plugin
	m := message{}.text(1, a.Name).text(2, a.Path).number(3, ptr.Deref(a.Mode, 0))
	location := message{}.text(1, p.Name).text(2, p.Configuration).number(3, p.ConnectionTimeoutSeconds).text(4, p.Key)
	return m.nested(5, location).flag(6, a.Optional).flag(8, a.RecurseMode)
}

// reply is the answer to any of the calls that the helper makes. Field 1 is a list of keys for
// ListObjects, and says whether the call succeeded for the others. Field 2 is the cause of a failure.
type reply struct {
	succeeded bool
	keys      []string
	cause     string
}

// parseReply passes over the fields that it does not know.
func parseReply(m message) (r reply, err error) {
	for len(m) > 0 {
		field, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return reply{}, fmt.Errorf("its reply is unreadable: %w", protowire.ParseError(size))
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		switch value := m[tagSize:size]; {
		case field == 1 && kind == protowire.VarintType:
			number, _ := protowire.ConsumeVarint(value)
			r.succeeded = number != 0
		case field == 1 && kind == protowire.BytesType:
			key, _ := protowire.ConsumeString(value)
			r.keys = append(r.keys, key)
		case field == 2 && kind == protowire.BytesType:
			r.cause, _ = protowire.ConsumeString(value)
		}
		m = m[size:]
	}
	return r, nil
}

// messageCodec has gRPC carry a *message as it is.
type messageCodec struct{}

func (messageCodec) Name() string                  { return "proto" }
func (messageCodec) Marshal(v any) ([]byte, error) { return *v.(*message), nil }

func (messageCodec) Unmarshal(data []byte, v any) error {
	*v.(*message) = append(message{}, data...)
	return nil
}
