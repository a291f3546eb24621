// Command pack makes Oarlock's container image from static programs, with no Docker. `make images` runs it.
//
//	pack [-archive FILE] [-roots FILE] NAME PROGRAM...
//
// The image has one part for each architecture among the programs. It is pushed to NAME, with
// the credentials that `docker login` would have left, unless -archive names a file to write.
// The same files always give the same digest.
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

func main() {
	archive := flag.String("archive", "", "write an OCI archive to this `file`, and push nothing")
	roots := flag.String("roots", "/etc/ssl/certs/ca-certificates.crt", "the `file` of the certificate authorities that the image trusts")
	flag.Parse()
	if err := pack(flag.Args(), *roots, *archive); err != nil {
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
		err = remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("%s@%s\n", tag, digest)
	return err
}
