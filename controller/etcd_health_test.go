package controller

import (
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"

	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/telemetry"
)

func TestAMemberOfEtcdThatIsDownIsCounted(t *testing.T) {
	w := newWorld(t)
	// Two ports of one server stand for two members.
	first, second := url.URL{Scheme: "http", Host: freeAddress(t)}, url.URL{Scheme: "http", Host: freeAddress(t)}
	listen := []url.URL{first}
	server := etcdtest.Start(t, func(c *embed.Config) { c.ListenClientUrls = listen })
	providers, err := telemetry.Start(t.Context(), "test", "a", slog.New(slog.DiscardHandler))
	must(t, err)
	defer func() { must(t, providers.Shutdown(t.Context())) }()
	a := w.start("a", func(o *Options) {
		o.Etcd.Endpoints, o.Metrics = []string{first.String(), second.String()}, providers.Metrics
	})
	reports := func(count string) func() bool {
		return func() bool {
			_, body := a.get("/metrics")
			return strings.Contains(string(body), "\noarlock_etcd_members_down "+count+"\n")
		}
	}
	w.await("one member to be down", reports("1"))
	server.Stop()
	listen = append(listen, second)
	server.StartEmpty()
	w.await("both to be up", reports("0"))
}
