package main

import (
	"debug/buildinfo"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"strings"
)

// A program is a built file, and what the Go toolchain recorded in it.
type program struct {
	path string
	info *debug.BuildInfo
}

func readProgram(path string) (program, error) {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return program{}, err
	}
	p := program{path, info}
	if p.setting("-trimpath") != "true" {
		return program{}, fmt.Errorf("%s holds paths of this machine: build it with -trimpath", path)
	}
	return p, nil
}

func (p program) name() string { return filepath.Base(p.path) }

// platform is OS_ARCH.
func (p program) platform() string { return p.setting("GOOS") + "_" + p.setting("GOARCH") }

// inImage leaves out the command line and the local cluster's control plane, which never run in a pod.
func (p program) inImage() bool {
	return strings.HasPrefix(p.name(), "oarlock-") && p.name() != "oarlock-kube"
}

func (p program) setting(key string) string {
	for _, setting := range p.info.Settings {
		if setting.Key == key {
			return setting.Value
		}
	}
	return ""
}
