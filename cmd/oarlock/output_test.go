package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONCannotActOnATerminal(t *testing.T) {
	const text = "é<\x1b\x7f\u009b\u202e\u2066\n"
	var out strings.Builder
	if err := printJSON(&out, text); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text || out.String() != `"é<\u001b\u007f\u009b\u202e\u2066\n"`+"\n" {
		t.Errorf("%q: %v", out.String(), err)
	}
}
