// Package released tries a finished release as a user would, with the user's tools. `make check-release` runs it.
//
// It has only tests, which are skipped unless -version names a release in dist/. They need Linux on amd64,
// Helm and qemu-aarch64.
package released
