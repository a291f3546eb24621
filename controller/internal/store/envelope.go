package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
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
	err := eachMember(d, func(name json.Token) error {
		switch name {
		case "metadata":
			return d.Decode(&list.ListMeta)
		case "items":
			return eachPart(d, '[', item)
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
	err := eachMember(d.events, func(name json.Token) error {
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

// eachMember reads an object, and has read take the value of each member from d.
func eachMember(d *json.Decoder, read func(name json.Token) error) error {
	return eachPart(d, '{', func() error {
		name, err := d.Token()
		if err != nil {
			return err
		}
		return read(name)
	})
}

// eachPart reads an object or an array, and has read take each of its parts from d. Null has none.
func eachPart(d *json.Decoder, opening json.Delim, read func() error) error {
	switch first, err := d.Token(); {
	case err != nil || first == nil:
		return err
	case first != opening:
		return fmt.Errorf("found %v in place of %v", first, opening)
	}
	for d.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
