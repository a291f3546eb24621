package config

import (
	"strings"
	"testing"
	"time"
)

const server = "{host: db, database: d, tableName: argo_workflows, userNameSecret: {name: s, key: u}, passwordSecret: {name: s, key: p}"

func TestPersistenceAndRetention(t *testing.T) {
	cfg, warnings, err := Parse(map[string]string{
		"retentionPolicy": "failed: 3",
		"persistence": "{archive: true, archiveTTL: 180d, connectionPool: {connMaxLifetime: 0s}, " +
			"reconnectionConfig: {maxRetries: 5}, postgresql: " + server + "}}",
	}, Settings{})
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	if p := cfg.Persistence; time.Duration(p.ArchiveTTL) != 180*24*time.Hour || p.ClusterName != "default" ||
		!p.Archives(nil) || p.Offloads() || *cfg.Retention != (Retention{Failed: 3}) {
		t.Errorf("%+v %+v", p, cfg.Retention)
	}
	cfg, _, err = Parse(map[string]string{"retentionPolicy": "{}", "persistence": "archive: false"}, Settings{})
	if err != nil || cfg.Retention != nil || cfg.Persistence != nil {
		t.Errorf("settings that ask for nothing give %+v, %v", cfg, err)
	}
}

func TestFaultsOfPersistence(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "one of postgresql and mysql",
		"mysql: {host: db}":            "userNameSecret",
		"archiveTTL: a week":           "not a duration",
		"archiveTTL: -1h":              "not a duration",
		"mysql: " + server + ", x: y}": `unknown field "x"`,
		"mysql: " + strings.Replace(server, "argo_workflows", "'t; drop table t'", 1) + "}":             "tableName",
		"mysql: " + server + "}, archiveLabelSelector: {matchExpressions: [{key: a, operator: Maybe}]}": "archiveLabelSelector",
	} {
		_, _, err := Parse(map[string]string{"persistence": "{archive: true, " + text + "}"}, Settings{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestUpkeep(t *testing.T) {
	env := map[string]string{"CACHE_GC_PERIOD": "1m"}
	getenv := func(name string) string { return env[name] }
	if u, err := ReadUpkeep(getenv); err != nil || u.CachePeriod != time.Minute || u.OffloadTTL != 5*time.Minute {
		t.Errorf("%+v, %v", u, err)
	}
	env["WORKFLOW_GC_PERIOD"] = "5"
	if _, err := ReadUpkeep(getenv); err == nil || !strings.Contains(err.Error(), "WORKFLOW_GC_PERIOD") {
		t.Errorf("a number with no unit gives %v", err)
	}
}
