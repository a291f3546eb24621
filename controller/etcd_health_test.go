package controller

import (
	"net/url"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"

	"oarlock.dev/oarlock/internal/etcdtest"
)

func TestAMemberOfEtcdThatIsDownIsCounted(t *testing.T) {
	w := newWorld(t)
	// Two ports of one server stand for two members.
	first, second := url.URL{Scheme: "http", Host: freeAddress(t)}, url.URL{Scheme: "http", Host: freeAddress(t)}
	listen := []url.URL{first}
	server := etcdtest.Start(t, func(c *embed.Config) { c.ListenClientUrls = listen })
	a := w.start("a", w.withMetrics, func(o *Options) { o.Etcd.Endpoints = []string{first.String(), second.String()} })
	w.await("one member to be down", a.reports("oarlock_etcd_members_down 1"))
	server.Stop()
	listen = append(listen, second)
	server.StartEmpty()
	w.await("both to be up", a.reports("oarlock_etcd_members_down 0"))
}
