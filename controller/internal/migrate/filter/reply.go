package filter

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/internal/store"
)

var errNoList = errors.New("the reply is not a list")

// An editor returns the JSON that Argo is to see of an object, or nil for none. A nil editor changes nothing.
type editor func(*store.Object) (json.RawMessage, error)

// then returns an editor that gives next the objects that e lets through.
func (e editor) then(next editor) editor {
	if e == nil {
		return next
	}
	return func(o *store.Object) (json.RawMessage, error) {
		if text, err := e(o); text == nil || err != nil {
			return nil, err
		}
		return next(o)
	}
}

func (e editor) apply(text json.RawMessage) (json.RawMessage, error) {
	o := &store.Object{}
	if err := o.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	return e(o)
}

// editReply edits a list or a watch as it passes, one object at a time. After an error the reply breaks off,
// and the client asks again.
func editReply(reply *http.Response, isWatch bool, edit editor) error {
	if reply.StatusCode != http.StatusOK {
		return nil
	}
	body, transform := reply.Body, editList
	if isWatch {
		transform = editWatch
	}
	reader, writer := io.Pipe()
	go func() {
		defer body.Close()
		writer.CloseWithError(transform(writer, json.NewDecoder(body), edit))
	}()
	reply.Body, reply.ContentLength = reader, -1
	reply.Header.Del("Content-Length")
	return nil
}

// editWatch leaves events out. No object that Argo has been shown needs to be hidden later, so it makes up no deletion.
func editWatch(out io.Writer, in *json.Decoder, edit editor) error {
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		err := in.Decode(&event)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && event.Type != watch.Bookmark && event.Type != watch.Error {
			event.Object, err = edit.apply(event.Object)
		}
		if err == nil && event.Object != nil {
			_, err = fmt.Fprintf(out, "{\"type\":%q,\"object\":%s}\n", event.Type, event.Object)
		}
		if err != nil {
			return err
		}
	}
}

func editList(to io.Writer, in *json.Decoder, edit editor) error {
	// A bufio.Writer keeps its first error until it is flushed.
	out := bufio.NewWriter(to)
	if start, err := in.Token(); start != json.Delim('{') {
		return cmp.Or(err, errNoList)
	}
	fmt.Fprint(out, "{")
	for separator := ""; in.More(); separator = "," {
		key, err := in.Token()
		if err != nil {
			return err
		}
		name, _ := json.Marshal(key) // It is a string.
		fmt.Fprintf(out, "%s%s:", separator, name)
		if key == "items" {
			err = editItems(out, in, edit)
		} else {
			var value json.RawMessage
			err = in.Decode(&value)
			fmt.Fprintf(out, "%s", value)
		}
		if err != nil {
			return err
		}
	}
	// A list that was cut short must not seem whole.
	if _, err := in.Token(); err != nil {
		return fmt.Errorf("the list has no end: %w", err)
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

func editItems(out io.Writer, in *json.Decoder, edit editor) error {
	fmt.Fprint(out, "[")
	defer fmt.Fprint(out, "]")
	if start, err := in.Token(); start == nil {
		return err
	} else if start != json.Delim('[') {
		return errNoList
	}
	for separator := ""; in.More(); {
		var item json.RawMessage
		err := in.Decode(&item)
		if err == nil {
			item, err = edit.apply(item)
		}
		if err == nil && item != nil {
			_, err = fmt.Fprintf(out, "%s%s", separator, item)
			separator = ","
		}
		if err != nil {
			return err
		}
	}
	_, err := in.Token()
	return err
}
