package main

import (
	"encoding/json"
	"runtime/debug"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestTheBillSaysWhatIsLinkedIntoEachProgram(t *testing.T) {
	shared := &debug.Module{Path: "example.com/shared", Version: "v2.0.0+incompatible", Sum: "h1:abc"}
	replaced := &debug.Module{Path: "example.com/api", Version: "v0.0.0", Replace: &debug.Module{Path: "example.com/api", Version: "v0.37.2"}}
	programs := []program{built(t, "linux_arm64", "oarlock-io", shared), built(t, "linux_arm64", "oarlock-kube", replaced, shared)}
	text, err := billOf(programs, "v1.2.3", v1.Hash{Algorithm: "sha256", Hex: "1234"})
	must(t, err)
	var b bill
	must(t, json.Unmarshal(text, &b))

	const (
		stdlibURL = "pkg:golang/stdlib@v1.26.1"
		sharedURL = "pkg:golang/example.com/shared@v2.0.0%2Bincompatible"
		apiURL    = "pkg:golang/example.com/api@v0.37.2"
	)
	same(t, "dependencies", b.Dependencies, []dependency{
		{"linux_arm64/oarlock-io", []string{stdlibURL, sharedURL}},
		{"linux_arm64/oarlock-kube", []string{stdlibURL, apiURL, sharedURL}},
		{"oarlock", []string{"image", "linux_arm64/oarlock-io", "linux_arm64/oarlock-kube"}},
		{"image", []string{"linux_arm64/oarlock-io"}},
	})
	var refs []string
	for _, c := range b.Components {
		refs = append(refs, c.Ref)
	}
	same(t, "components", refs, []string{"image", "linux_arm64/oarlock-io", "linux_arm64/oarlock-kube", apiURL, sharedURL, stdlibURL})
}
