package main

import (
	"archive/tar"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// elfProgram writes as much of a program as says which machine it is for.
func elfProgram(t *testing.T, machine elf.Machine) string {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}}
	content, err := binary.Append(nil, binary.LittleEndian, header)
	must(t, err)
	return write(t, "oarlock-exec", content)
}

func unpack(t *testing.T, r io.Reader) (files map[string]string, modes map[string]int64) {
	files, modes = map[string]string{}, map[string]int64{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, modes
		}
		must(t, err)
		content, err := io.ReadAll(archive)
		must(t, err)
		files[header.Name], modes[header.Name] = string(content), header.Mode
	}
}

func TestEachArchitectureGetsItsOwnProgramsInARegistryAndAnArchive(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(strings.TrimPrefix(server.URL, "http://") + "/team/oarlock:v1")
	must(t, err)
	roots, amd64, arm64 := write(t, "roots", []byte("authorities")), elfProgram(t, elf.EM_X86_64), elfProgram(t, elf.EM_AARCH64)
	must(t, pack([]string{tag.String(), arm64, amd64}, roots, ""))

	for architecture, path := range map[string]string{"amd64": amd64, "arm64": arm64} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		want, err := os.ReadFile(path)
		must(t, err)
		files, modes := unpack(t, mutate.Extract(image))
		const helper = "usr/local/bin/oarlock-exec"
		if files[helper] != string(want) || modes[helper] != 0o755 || files["etc/ssl/certs/ca-certificates.crt"] != "authorities" {
			t.Errorf("%s has %q with modes %v", architecture, files, modes)
		}
		if config.Architecture != architecture || config.Config.User != "65532:65532" {
			t.Errorf("%s is for %s, and runs as %q", architecture, config.Architecture, config.Config.User)
		}
	}

	pushed, err := remote.Head(tag)
	must(t, err)
	archive := filepath.Join(t.TempDir(), "image.tar")
	must(t, pack([]string{"oarlock:v1", amd64, arm64}, roots, archive))
	file, err := os.Open(archive)
	must(t, err)
	defer file.Close()
	files, _ := unpack(t, file)
	if index := files["index.json"]; !strings.Contains(index, pushed.Digest.String()) || !strings.Contains(index, `"docker.io/library/oarlock:v1"`) {
		t.Errorf("the registry has %s, and the archive %s", pushed.Digest, index)
	}
}

func TestWhatCouldNotRunIsRefused(t *testing.T) {
	for _, path := range []string{write(t, "script", []byte("#!/bin/sh\n")), elfProgram(t, elf.EM_RISCV)} {
		if _, err := build([]string{path}, path, "v1"); err == nil || !strings.Contains(err.Error(), path+": it is not a Linux program") {
			t.Errorf("got %v", err)
		}
	}
}
