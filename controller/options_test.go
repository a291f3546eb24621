package controller

import (
	"strings"
	"testing"
	"time"
)

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"--name":                       func(o *Options) { o.Name = strings.Repeat("x", 254) },
		`namespace "Team"`:             func(o *Options) { o.ManagedNamespace = "Team" },
		"--shards":                     func(o *Options) { o.Shards = 3 },
		"--workflow-workers":           func(o *Options) { o.Workers = 0 },
		"--burst":                      func(o *Options) { o.QPS = 1 },
		"--write-timeout":              func(o *Options) { o.WriteTimeout = 0 },
		"--gossip-address":             func(o *Options) { o.GossipAddress = "7946" },
		"--etcd-endpoints":             func(o *Options) { o.Etcd.Endpoints = []string{""} },
		"--etcd-key":                   func(o *Options) { o.Etcd.CertFile = "cert" },
		"--etcd-password-file":         func(o *Options) { o.Etcd.User = "root" },
		"--etcd-auto-tls":              func(o *Options) { o.Etcd.AutoTLS, o.Etcd.CAFile = true, "ca" },
		"--executor-image-pull-policy": func(o *Options) { o.Pods.HelperPullPolicy = "always" },
		"TRANSIENT_ERROR_PATTERN":      func(o *Options) { o.Pods.TransientErrorPattern = "(" },
	} {
		o := Options{
			Name: "a", Namespace: "oarlock", Workers: 1, WriteTimeout: time.Second,
			GossipAddress: "127.0.0.1:0", Etcd: EtcdOptions{Endpoints: []string{"unix:///etcd"}},
		}
		spoil(&o)
		if err := o.complete(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word on %s", err, want)
		}
	}
}
