package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"oarlock.dev/oarlock/controller/manifest"
)

// A file of records is too large to read whole, as package manifest would. This file cuts one into its objects.

// maxObjectSize is well above what a workflow can hold, even with its nodes offloaded.
const maxObjectSize = 256 << 20

var (
	startOfJSON = regexp.MustCompile(`^\s*(?:\{\s*["}]|\[\s*[{\]])`)
	errTooLarge = fmt.Errorf("an object is larger than the limit of %d MiB", maxObjectSize>>20)
)

// eachObject visits the objects in YAML or JSON, with the items of a List or an array in its place.
func eachObject(name string, r io.Reader, visit func(json.RawMessage) error) error {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if head, _ := text.Peek(256); !startOfJSON.Match(head) {
		return eachInYAML(name, text, visit)
	}
	limited := &io.LimitedReader{R: text, N: maxObjectSize}
	tokens := json.NewDecoder(limited)
	err := eachInJSON(tokens, func(object json.RawMessage) error {
		limited.N = maxObjectSize
		return visit(object)
	})
	switch {
	case err == nil:
		return nil
	case limited.N <= 0:
		err = errTooLarge
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%s: at byte %d: %w", name, tokens.InputOffset(), err)
}

func eachInJSON(tokens *json.Decoder, visit func(json.RawMessage) error) error {
	for {
		first, err := tokens.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case first == json.Delim('['):
			err = eachItem(tokens, visit)
		case first == json.Delim('{'):
			err = readObject(tokens, visit)
		case err == nil:
			err = errors.New("expected an object, or a list of them")
		}
		if err != nil {
			return err
		}
	}
}

// eachItem reads the rest of an array.
func eachItem(tokens *json.Decoder, visit func(json.RawMessage) error) error {
	for tokens.More() {
		var item json.RawMessage
		if err := tokens.Decode(&item); err != nil {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	_, err := tokens.Token()
	return err
}

// readObject reads the rest of an object, which is a List if it has items. Its kind may come last, so that is not waited for.
func readObject(tokens *json.Decoder, visit func(json.RawMessage) error) error {
	object, isList := []byte{'{'}, false
	for tokens.More() {
		key, err := tokens.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			isList, err = true, eachIfArray(tokens, visit)
		} else {
			var value json.RawMessage
			err = tokens.Decode(&value)
			quoted, _ := json.Marshal(key) // It is a string.
			object = fmt.Appendf(object, "%s:%s,", quoted, value)
		}
		if err != nil {
			return err
		}
	}
	if _, err := tokens.Token(); err != nil || isList {
		return err
	}
	return visit(append(bytes.TrimSuffix(object, []byte(",")), '}'))
}

func eachIfArray(tokens *json.Decoder, visit func(json.RawMessage) error) error {
	switch first, err := tokens.Token(); {
	case err != nil || first == nil:
		return err
	case first != json.Delim('['):
		return errors.New("items is not a list")
	}
	return eachItem(tokens, visit)
}

// pieceSize is how much YAML is gathered before it is cut at the next item of a List. Anchors reach only within a piece.
const pieceSize = 256 << 10

// eachInYAML cuts YAML at each document, and a long List between its items, which kubectl and argo start in the first column.
func eachInYAML(name string, text io.Reader, visit func(json.RawMessage) error) error {
	var piece []byte
	// skipped counts the file's lines before the piece.
	skipped, inItems := 0, false
	flush := func(start string) error {
		docs, problems := manifest.ReadLeniently(name, bytes.NewReader(piece))
		for _, p := range problems {
			if p.Line += skipped; !p.Warning {
				return errors.New(p.String())
			}
		}
		for _, d := range docs {
			if err := eachInJSON(json.NewDecoder(bytes.NewReader(d.JSON)), visit); err != nil {
				return fmt.Errorf("%s:%d: %w", name, skipped+d.Problem("", "").Line, err)
			}
		}
		skipped += bytes.Count(piece, []byte("\n")) - bytes.Count([]byte(start), []byte("\n"))
		piece = append(piece[:0], start...)
		return nil
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxObjectSize)
	for lines.Scan() {
		var err error
		switch line := lines.Bytes(); {
		case len(piece) > maxObjectSize:
			err = fmt.Errorf("%s:%d: %w", name, skipped+1, errTooLarge)
		case string(bytes.TrimRight(line, " ")) == "---" && len(piece) > pieceSize:
			inItems, err = false, flush("")
		case !bytes.HasPrefix(line, []byte("- ")):
			// Only a line in the first column can end the items.
			inItems = string(line) == "items:" || inItems && (len(line) == 0 || line[0] == ' ' || line[0] == '#')
		case len(piece) > pieceSize && inItems:
			err = flush("items:\n")
		case len(piece) > pieceSize && bytes.HasPrefix(piece, []byte("- ")):
			err = flush("")
		}
		if err != nil {
			return err
		}
		piece = append(append(piece, lines.Bytes()...), '\n')
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return flush("")
}
