package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func chartFolder(t *testing.T, annotations string) string {
	folder := t.TempDir()
	must(t, os.CopyFS(folder, fstest.MapFS{
		"Chart.yaml":        {Data: []byte("name: oarlock\nversion: 0.1.0\n# Why.\nappVersion: dev\n" + annotations)},
		"values.yaml":       {Data: []byte(`image: ""`)},
		"files/deep/a.json": {Data: []byte("{}")},
	}))
	return folder
}

func TestAChartKeepsEverythingButItsVersionsAndRegistry(t *testing.T) {
	const annotation = "annotations:\n  oarlock.dev/registry: "
	folder := chartFolder(t, annotation+`""`)
	for _, registry := range []string{"", "example.com/team"} {
		c, err := packageChart(folder, "v1.2.3-rc.1", registry)
		must(t, err)
		files, _ := unpackGzip(t, c.archive)
		same(t, "files", files, map[string]string{
			"oarlock/Chart.yaml":        "name: oarlock\nversion: \"1.2.3-rc.1\"\n# Why.\nappVersion: \"v1.2.3-rc.1\"\n" + annotation + `"` + registry + `"`,
			"oarlock/values.yaml":       `image: ""`,
			"oarlock/files/deep/a.json": "{}",
		})
		same(t, "metadata", string(c.metadata),
			`{"annotations":{"oarlock.dev/registry":"`+registry+`"},"appVersion":"v1.2.3-rc.1","name":"oarlock","version":"1.2.3-rc.1"}`)
	}
}

func TestAChartWhoseRegistryCannotBeSetIsRefused(t *testing.T) {
	_, err := packageChart(chartFolder(t, ""), "v1.2.3", "example.com")
	if err == nil || !strings.Contains(err.Error(), "Chart.yaml has no line") {
		t.Errorf("got %v", err)
	}
}
