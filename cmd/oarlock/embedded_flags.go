package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/view"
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
