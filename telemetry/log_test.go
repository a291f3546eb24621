package telemetry

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"k8s.io/klog/v2"
)

func TestLibraryLogsAreRoutedAndQuiet(t *testing.T) {
	t.Cleanup(klog.ClearLogger)
	for _, c := range []struct {
		level     string
		verbosity int
		want      []string
	}{
		{"error", 0, nil},
		{"INFO", 0, []string{`"WARN","msg":"broken"`}},
		{"info", 2, []string{`"WARN","msg":"broken"`, `"INFO","msg":"chatter"`, `"INFO","msg":"detail"`}},
		{"trace", 0, []string{`"WARN","msg":"broken"`, `"DEBUG","msg":"stopped"`, `"DEBUG","msg":"chatter"`, `"DEBUG","msg":"retrying","library":"etcd"`}},
	} {
		var out bytes.Buffer
		log, err := NewLogger(&out, c.level, "json")
		if err == nil {
			err = RouteKlog(log, c.verbosity)
		}
		if err != nil {
			t.Fatal(err)
		}
		klog.ErrorS(errors.New("cause"), "broken")
		klog.ErrorS(context.Canceled, "stopped")
		klog.Info("chatter")
		klog.V(2).InfoS("detail")
		klog.Background().V(3).Info("noise")
		EtcdLogger(log).Warn("retrying")

		if got := strings.Count(out.String(), "\n"); got != len(c.want) {
			t.Errorf("%+v: got %d lines:\n%s", c, got, &out)
		}
		for _, want := range c.want {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%+v: no %s in:\n%s", c, want, &out)
			}
		}
	}
}

func TestArgo3sSpellingOfWarnIsAccepted(t *testing.T) {
	if _, err := NewLogger(&bytes.Buffer{}, "warning", "text"); err != nil {
		t.Error(err)
	}
}

func TestUnknownLevelOrFormat(t *testing.T) {
	for _, c := range [][2]string{{"loud", "text"}, {"info", "xml"}} {
		if _, err := NewLogger(&bytes.Buffer{}, c[0], c[1]); err == nil {
			t.Errorf("%q was accepted", c)
		}
	}
}
