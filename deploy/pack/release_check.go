package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const (
	number         = `(0|[1-9][0-9]*)`
	preReleasePart = `(` + number + `|[0-9]*[a-zA-Z-][0-9a-zA-Z-]*)`
)

// releaseVersion is a semantic version, as Helm demands, with no "+", which a tag cannot hold.
var releaseVersion = regexp.MustCompile(`^v` + number + `\.` + number + `\.` + number + `(-` + preReleasePart + `(\.` + preReleasePart + `)*)?$`)

// check refuses a release that could not be finished. It needs none of the programs.
func (r release) check() error {
	if !releaseVersion.MatchString(r.version) {
		return fmt.Errorf("VERSION is %q: a release needs one such as VERSION=v1.2.3 or VERSION=v1.2.3-rc.1", r.version)
	}
	if _, err := os.Stat(r.roots); err != nil {
		return fmt.Errorf("ROOTS: %w", err)
	}
	if _, err := packageChart(r.chart, r.version, r.registry); err != nil {
		return err
	}
	if r.registry == "" {
		return nil
	}
	imageTag, chartTag, err := r.tags()
	if err != nil {
		return err
	}
	for _, tag := range []name.Tag{imageTag, chartTag} {
		if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, http.DefaultTransport); err != nil {
			return fmt.Errorf("cannot push to %s: %w", tag.Repository, err)
		}
	}
	return nil
}

// tags is strict, because a name with no host would otherwise be pushed to Docker Hub.
func (r release) tags() (image, chart name.Tag, _ error) {
	image, imageErr := name.NewTag(r.pushedImage(), name.StrictValidation)
	chart, chartErr := name.NewTag(r.pushedChart(), name.StrictValidation)
	if imageErr != nil || chartErr != nil || strings.Contains(r.pushedImage(), "//") {
		return image, chart, fmt.Errorf("REGISTRY is %q: want HOST[:PORT][/PATH] in lower case, such as example.com/team", r.registry)
	}
	return image, chart, nil
}
