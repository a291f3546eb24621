package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/internal/parse/jsonwalk"
)

// The API server and encoding/json have the same limit on nesting, and a list or an event puts its objects
// deeper. If it were decoded whole, one user's object could break it for all. So each object is decoded alone.

func decodeList(body []byte) (*ObjectList, error) {
	list, d := &ObjectList{}, json.NewDecoder(bytes.NewReader(body))
	item := func() error {
		o := &Object{}
		list.Items = append(list.Items, o)
		return d.Decode(o)
	}
	err := jsonwalk.Members(d, func(name string) error {
		switch name {
		case "metadata":
			return d.Decode(&list.ListMeta)
		case "items":
			return jsonwalk.Items(d, item)
		}
		return d.Decode(new(json.RawMessage))
	})
	if err != nil {
		return nil, fmt.Errorf("decoding a list: %w", err)
	}
	return list, nil
}

func jsonEvents(body io.ReadCloser) watch.Decoder { return eventDecoder{body, json.NewDecoder(body)} }

type eventDecoder struct {
	body   io.Closer
	events *json.Decoder
}

func (d eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var kind watch.EventType
	object := &Object{}
	err := jsonwalk.Members(d.events, func(name string) error {
		switch name {
		case "type":
			return d.events.Decode(&kind)
		case "object":
			return d.events.Decode(object)
		}
		return d.events.Decode(new(json.RawMessage))
	})
	if err != nil {
		return "", nil, err
	}
	if kind != watch.Error {
		return kind, object, nil
	}
	status := &metav1.Status{}
	if err := json.Unmarshal(object.JSON, status); err != nil {
		return "", nil, fmt.Errorf("decoding a watch's error: %w", err)
	}
	return watch.Error, status, nil
}

func (d eventDecoder) Close() { _ = d.body.Close() }
