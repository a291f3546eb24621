// Package jsonwalk reads a JSON object or array one part at a time, so that each is decoded alone. Null has no parts.
package jsonwalk

import (
	"encoding/json"
	"fmt"
)

// Members reads an object, and has read take the value of each member from d.
func Members(d *json.Decoder, read func(name string) error) error {
	return parts(d, '{', func() error {
		token, err := d.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string) // The decoder allows no other name.
		return read(name)
	})
}

// Items reads an array, and has read take each item from d.
func Items(d *json.Decoder, read func() error) error { return parts(d, '[', read) }

func parts(d *json.Decoder, opening json.Delim, read func() error) error {
	switch first, err := d.Token(); {
	case err != nil || first == nil:
		return err
	case first != opening:
		return fmt.Errorf("found %.40s in place of %v", fmt.Sprint(first), opening)
	}
	for d.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
