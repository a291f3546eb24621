package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyAVersionThatHelmAndRegistriesTakeIsReleased(t *testing.T) {
	r := newRelease(t, "")
	for version, good := range map[string]bool{
		"v1.2.3": true, "v0.10.0-rc.1": true, "v1.0.0-0a.b-c": true,
		"": false, "dev": false, "1.2.3": false, "v1.2": false, "v01.2.3": false, "v1.2.3+build": false,
		"v1.2.3-": false, "v1.2.3-rc.01": false, "v1.2.3-rc..1": false, "v1.2.3/..": false, "v1.2.3\n": false,
	} {
		r.version = version
		if err := r.check(); (err == nil) != good || !good && !strings.HasPrefix(err.Error(), "VERSION is") {
			t.Errorf("%q gives %v", version, err)
		}
	}
}

func TestARegistryMustNameItsHost(t *testing.T) {
	for registry, good := range map[string]bool{
		"example.com": true, "example.com:5000/a/b": true,
		"team": false, "https://example.com": false, "example.com/Team": false, "example.com//team": false, "example.com/a b": false,
	} {
		if _, _, err := newRelease(t, registry).tags(); (err == nil) != good {
			t.Errorf("%q gives %v", registry, err)
		}
	}
}

func TestARegistryThatWouldRefuseTheChartIsFoundFirst(t *testing.T) {
	r := newRelease(t, serveRegistry(t, func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/charts/") }))
	if err := r.check(); err == nil || !strings.Contains(err.Error(), "cannot push to "+r.registry+"/charts/oarlock") {
		t.Errorf("got %v", err)
	}
}
