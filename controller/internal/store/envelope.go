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
	err := readMembers(d, members{
		"metadata": func() error { return d.Decode(&list.ListMeta) },
		"items":    func() error { return eachPart(d, '[', item) },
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
	err := readMembers(d.events, members{
		"type":   func() error { return d.events.Decode(&kind) },
		"object": func() error { return d.events.Decode(object) },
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

// members holds, by a member's name, what takes its value from the decoder.
type members map[json.Token]func() error

// readMembers reads an object, and skips the members that are not wanted.
func readMembers(d *json.Decoder, wanted members) error {
	return eachPart(d, '{', func() error {
		name, err := d.Token()
		if err != nil {
			return err
		}
		if read := wanted[name]; read != nil {
			return read()
		}
		return d.Decode(new(json.RawMessage))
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
