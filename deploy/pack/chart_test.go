package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func chartFolder(t *testing.T, values string) string {
	folder := t.TempDir()
	must(t, os.CopyFS(folder, fstest.MapFS{
		"Chart.yaml":        {Data: []byte("name: oarlock\nversion: 0.1.0\n# Why.\nappVersion: dev\n")},
		"values.yaml":       {Data: []byte(values)},
		"files/deep/a.json": {Data: []byte("{}")},
	}))
	return folder
}

func TestAChartKeepsEverythingButItsVersionsAndImage(t *testing.T) {
	const rest = "\n\n# Its own.\netcd:\n  image: \"\"\nimagePullPolicy: Never\n"
	folder := chartFolder(t, `image: ""`+rest)
	for _, image := range []string{"", "example.com/oarlock:v1.2.3-rc.1"} {
		c, err := packageChart(folder, "v1.2.3-rc.1", image)
		must(t, err)
		files, _ := unpackGzip(t, c.archive)
		same(t, "files", files, map[string]string{
			"oarlock/Chart.yaml":        "name: oarlock\nversion: \"1.2.3-rc.1\"\n# Why.\nappVersion: \"v1.2.3-rc.1\"\n",
			"oarlock/values.yaml":       `image: "` + image + `"` + rest,
			"oarlock/files/deep/a.json": "{}",
		})
		same(t, "metadata", string(c.metadata), `{"appVersion":"v1.2.3-rc.1","name":"oarlock","version":"1.2.3-rc.1"}`)
	}
}

func TestAChartWhoseImageCannotBeSetIsRefused(t *testing.T) {
	for _, values := range []string{"replicas: 3\n", "image:\n  tag: dev\n", "image: # in parts\n  tag: dev\n"} {
		_, err := packageChart(chartFolder(t, values), "v1.2.3", "example.com/oarlock:v1.2.3")
		if err == nil || !strings.Contains(err.Error(), `values.yaml has no line "image: VALUE"`) {
			t.Errorf("%q gives %v", values, err)
		}
	}
}
