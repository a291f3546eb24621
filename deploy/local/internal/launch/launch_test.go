//go:build linux

package launch

import (
	"go/build"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestSpecSurvivesEncoding(t *testing.T) {
	want := Spec{
		Root: "/root", Dir: "/", MountProc: true, User: &User{UID: 1<<31 - 1, GID: 2, Groups: []int{3, 70000}},
		Path: []string{}, Args: []string{"", "a\x00b", strings.Repeat("é", 70000)}, Env: []string{"A=b\nc"},
	}
	if got := decode(want.Encode()); !reflect.DeepEqual(got, want) {
		t.Error("the spec has changed")
	}
}

func TestImportsKeepThePackageFirstToInitialise(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if want := []string{"errors", "syscall", "unsafe"}; err != nil || !slices.Equal(pkg.Imports, want) {
		t.Errorf("imports are %v (%v), want %v", pkg.Imports, err, want)
	}
}
