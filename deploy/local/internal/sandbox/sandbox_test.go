//go:build linux

package sandbox

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestViewGoesAroundMountPoints(t *testing.T) {
	top := t.TempDir()
	in := func(names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(top, name))
		}
		return paths
	}
	for _, dir := range in("empty", "plain/a", "split/mount/a", "split/x/deep/mount") {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(in("split/file")[0], nil, 0o644); err != nil {
		t.Fatal(err)
	}
	v := &view{}
	v.split(top, in("split/mount", "split/x/deep/mount", "plainer/a"), 1)
	if want := in("plain", "split/mount", "split/x/deep"); !slices.Equal(v.overlays, want) {
		t.Errorf("overlays are %v, want %v", v.overlays, want)
	}
	if want := in("split/file"); !slices.Equal(v.files, want) {
		t.Errorf("files are %v, want %v", v.files, want)
	}
}

func TestAddressesAreReusedLast(t *testing.T) {
	gateway := netip.MustParsePrefix("10.0.0.1/29")
	n := &network{gateway: gateway, last: gateway.Addr(), inUse: map[netip.Addr]bool{gateway.Addr(): true}}
	n.allocate() // held throughout
	var got []byte
	for range 6 {
		ip := n.allocate()
		n.release(ip)
		got = append(got, ip.As4()[3])
	}
	if want := []byte{3, 4, 5, 6, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
