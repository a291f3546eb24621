package main

import (
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
)

// moduleVersion makes /version name the Kubernetes release that is built in.
// Kubernetes' own build sets that with linker flags, and without them it is a text that clients cannot parse.
type moduleVersion struct {
	compatibility.EffectiveVersion
}

func (v moduleVersion) Info() *version.Info {
	info := *v.EffectiveVersion.Info()
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				info.GitVersion, info.GitCommit = module.Version, ""
			}
		}
	}
	return &info
}
