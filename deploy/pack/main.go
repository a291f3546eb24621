// Command pack makes Oarlock's container image and its releases from built programs, with no Docker or Helm.
// `make images` and `make release` run it.
//
//	pack [-archive FILE] [-roots FILE] NAME PROGRAM...
//
// The image has one part for each architecture among the programs. It is pushed to NAME, with
// the credentials that `docker login` would have left, unless -archive names a file to write.
//
//	pack release -version VERSION [-registry HOST/PATH] [-roots FILE] [-include PATH]... PROGRAM...
//
// A release is the folder dist/VERSION: an archive for each platform among the programs, the chart, a bill of
// materials and checksums. With -registry, the image and the chart are pushed. Without, the image is in the folder too.
//
// The same files always give the same bytes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

var dockerLogin = remote.WithAuthFromKeychain(authn.DefaultKeychain)

func main() {
	archive := flag.String("archive", "", "write an OCI archive to this `file`, and push nothing")
	roots := flag.String("roots", systemRoots, "the `file` of the certificate authorities that the image trusts")
	flag.Parse()
	var err error
	if flag.Arg(0) == "release" {
		err = packRelease(flag.Args()[1:])
	} else {
		err = pack(flag.Args(), *roots, *archive)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func pack(args []string, roots, archive string) error {
	if len(args) < 2 {
		return errors.New("want the image's name, and then its programs")
	}
	tag, err := name.NewTag(args[0])
	if err != nil {
		return err
	}
	index, err := build(args[1:], roots, tag.TagStr())
	if err != nil {
		return err
	}
	if archive != "" {
		err = writeArchive(archive, tag, index)
	} else {
		err = remote.WriteIndex(tag, index, dockerLogin)
	}
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("%s@%s\n", tag, digest)
	return err
}

func packRelease(args []string) error {
	r := release{chart: "deploy/chart", dist: "dist"}
	flags := flag.NewFlagSet("release", flag.ExitOnError)
	flags.StringVar(&r.version, "version", "", "the `version`, such as v1.2.3")
	flags.StringVar(&r.registry, "registry", "", "the `HOST[/PATH]` to push the image and the chart to")
	flags.StringVar(&r.roots, "roots", systemRoots, "the `file` of the certificate authorities that the image trusts")
	flags.Func("include", "a `file` or folder for each archive to hold", func(path string) error {
		r.manual = append(r.manual, path)
		return nil
	})
	onlyCheck := flags.Bool("check", false, "only check that the release could be made")
	_ = flags.Parse(args) // It exits on an error.
	if err := r.check(); err != nil || *onlyCheck {
		return err
	}
	if flags.NArg() == 0 {
		return errors.New("want the release's programs")
	}
	var programs []program
	for _, path := range flags.Args() {
		p, err := readProgram(path)
		if err != nil {
			return err
		}
		programs = append(programs, p)
	}
	return r.write(programs, os.Stdout)
}
