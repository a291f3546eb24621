package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A bill is a bill of materials in CycloneDX 1.6. It has no time or serial number, so that it can be made again.
type bill struct {
	Format      string `json:"bomFormat"`
	SpecVersion string `json:"specVersion"`
	Version     int    `json:"version"`
	Metadata    struct {
		Component component `json:"component"`
	} `json:"metadata"`
	Components   []component  `json:"components"`
	Dependencies []dependency `json:"dependencies"`
}

type component struct {
	Ref        string     `json:"bom-ref"`
	Type       string     `json:"type"`
	Name       string     `json:"name"`
	Version    string     `json:"version"`
	PackageURL string     `json:"purl,omitempty"`
	Hashes     []hash     `json:"hashes,omitempty"`
	Properties []property `json:"properties,omitempty"`
}

type hash struct {
	Algorithm string `json:"alg"`
	Content   string `json:"content"`
}

type property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type dependency struct {
	Ref       string   `json:"ref"`
	DependsOn []string `json:"dependsOn"`
}

// billOf lists the image, each program, and the modules that are linked into each.
func billOf(programs []program, version string, image v1.Hash) ([]byte, error) {
	b := bill{Format: "CycloneDX", SpecVersion: "1.6", Version: 1}
	b.Metadata.Component = component{Ref: "oarlock", Type: "application", Name: "oarlock", Version: version}
	b.Components = []component{{Ref: "image", Type: "container", Name: "oarlock", Version: version, Hashes: []hash{{"SHA-256", image.Hex}}}}
	ofRelease, ofImage := dependency{Ref: "oarlock", DependsOn: []string{"image"}}, dependency{Ref: "image"}
	libraries := map[string]component{}
	for _, p := range programs {
		file, err := programComponent(p, version)
		if err != nil {
			return nil, err
		}
		ofProgram := dependency{Ref: file.Ref}
		for _, library := range librariesOf(p.info) {
			libraries[library.Ref] = library
			ofProgram.DependsOn = append(ofProgram.DependsOn, library.Ref)
		}
		b.Components, b.Dependencies = append(b.Components, file), append(b.Dependencies, ofProgram)
		ofRelease.DependsOn = append(ofRelease.DependsOn, file.Ref)
		if p.inImage() {
			ofImage.DependsOn = append(ofImage.DependsOn, file.Ref)
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(libraries)) {
		b.Components = append(b.Components, libraries[ref])
	}
	b.Dependencies = append(b.Dependencies, ofRelease, ofImage)
	text, err := json.MarshalIndent(b, "", "  ")
	return append(text, '\n'), err
}

func programComponent(p program, version string) (component, error) {
	content, err := os.ReadFile(p.path)
	sum := sha256.Sum256(content)
	return component{
		Ref: p.platform() + "/" + p.name(), Type: "application", Name: p.name(), Version: version,
		Hashes: []hash{{"SHA-256", hex.EncodeToString(sum[:])}}, Properties: []property{{"oarlock:platform", p.platform()}},
	}, err
}

func librariesOf(info *debug.BuildInfo) []component {
	// Scanners know the standard library as "stdlib". The toolchain's experiments may follow its version.
	goVersion, _, _ := strings.Cut(info.GoVersion, " ")
	libraries := []component{library(&debug.Module{Path: "stdlib", Version: "v" + strings.TrimPrefix(goVersion, "go")})}
	for _, module := range info.Deps {
		// Kubernetes requires its own modules at v0.0.0. What is linked is the replacement.
		libraries = append(libraries, library(cmp.Or(module.Replace, module)))
	}
	return libraries
}

func library(module *debug.Module) component {
	packageURL := "pkg:golang/" + module.Path + "@" + url.QueryEscape(module.Version)
	c := component{Ref: packageURL, Type: "library", Name: module.Path, Version: module.Version, PackageURL: packageURL}
	if module.Sum != "" {
		// It is not among the hashes, as it is not the hash of any one file.
		c.Properties = []property{{"oarlock:go.sum", module.Sum}}
	}
	return c
}
