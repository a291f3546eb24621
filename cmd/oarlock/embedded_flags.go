package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
)

// replicasFlag is --replicas, for the embedded cluster.
type replicasFlag int

func (f *replicasFlag) register(command *cobra.Command) {
	*f = 1
	command.Flags().Var(f, "replicas", "how many controller replicas the embedded cluster has")
}

func (f *replicasFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > install.DefaultShards {
		return fmt.Errorf("expected a number from 1 to %d, the number of shards", install.DefaultShards)
	}
	*f = replicasFlag(n)
	return nil
}

func (f *replicasFlag) String() string { return strconv.Itoa(int(*f)) }

func (f *replicasFlag) Type() string { return "number" }

// imagesFlag is --images. dir is where pulled images are kept, and is empty if none are pulled.
type imagesFlag struct{ dir string }

func (f *imagesFlag) register(command *cobra.Command) {
	command.Flags().Func("images", "`host` runs steps with this machine's programs, and pull runs them in their images (default host)",
		func(mode string) error {
			f.dir = ""
			if mode == "host" {
				return nil
			} else if mode != "pull" {
				return errors.New("want host or pull")
			}
			cache, err := os.UserCacheDir()
			f.dir = filepath.Join(cache, "oarlock", "images")
			return err
		})
}

func (f imagesFlag) caveat() string {
	if f.dir == "" {
		return embedded.Caveat
	}
	return "Images are pulled into " + view.Clean(f.dir) + ". Steps have no network beyond the cluster."
}

// mountsFlag is --mount.
type mountsFlag []local.Mount

func (f *mountsFlag) register(command *cobra.Command) {
	command.Flags().Func("mount", "show a folder or file of this machine in every step, as `HOSTPATH:PATH[:ro]`", f.add)
}

func (f *mountsFlag) add(text string) error {
	paths, readOnly := strings.CutSuffix(text, ":ro")
	// HOSTPATH may have a colon, and a path in a container may not.
	colon := strings.LastIndexByte(paths, ':')
	if colon < 1 || !filepath.IsAbs(paths[colon+1:]) {
		return errors.New("want HOSTPATH:PATH or HOSTPATH:PATH:ro, with an absolute PATH")
	}
	source, err := filepath.Abs(paths[:colon])
	if err == nil {
		_, err = os.Stat(source)
	}
	target := filepath.Clean(paths[colon+1:])
	switch {
	case err != nil:
		return err
	case target == "/":
		return errors.New("PATH cannot be the root folder")
	case slices.ContainsFunc(*f, func(m local.Mount) bool { return m.Target == target }):
		return fmt.Errorf("%q is mounted twice", target)
	}
	*f = append(*f, local.Mount{Source: source, Target: target, ReadOnly: readOnly})
	return nil
}
