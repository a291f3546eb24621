package database

import (
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/dbtest"
)

func TestOnPostgreSQL(t *testing.T) {
	server := dbtest.PostgreSQL(t)
	server.Create("argo")
	open := func(t *testing.T, ssl bool, mode string) *DB {
		var settings config.Database
		if err := yaml.Unmarshal([]byte(server.Settings("argo", "login")), &settings); err != nil {
			t.Fatal(err)
		}
		settings.PostgreSQL.SSL, settings.PostgreSQL.SSLMode = ssl, mode
		db, err := Open(settings, dbtest.Login{}, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { db.Close() })
		return db
	}

	t.Run("a step that fails keeps those before it", func(t *testing.T) {
		db := open(t, false, "")
		db.Require(Schema{History: "history", Steps: []string{"create table kept (a int)", "nonsense"}})
		if err := db.Run(t.Context(), "select 1"); err == nil {
			t.Fatal("the tables were set up")
		}
		got, err := open(t, false, "").Column(t.Context(), "select schema_version + (select count(*) from kept) from history")
		if !slices.Equal(got, []string{"1"}) {
			t.Errorf("the version is %q, with error %v", got, err)
		}
	})

	t.Run("TLS is used where it is offered", func(t *testing.T) {
		type settings struct {
			ssl  bool
			mode string
		}
		expect := func(want map[settings]string) {
			for s, want := range want {
				got, err := open(t, s.ssl, s.mode).Column(t.Context(),
					"select case when ssl then 'TLS' else 'plain' end from pg_stat_ssl where pid = pg_backend_pid()")
				if err != nil {
					got = []string{"refused"}
				}
				if got[0] != want {
					t.Errorf("%+v gives %s (%v), want %s", s, got[0], err, want)
				}
			}
		}
		expect(map[settings]string{{}: "plain", {ssl: true}: "plain", {mode: "require"}: "plain", {true, "require"}: "refused"})
		server.OfferTLS()
		expect(map[settings]string{{}: "TLS", {ssl: true}: "TLS", {mode: "disable"}: "plain", {true, "disable"}: "plain",
			{true, "verify-full"}: "refused"})
	})
}
