package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const chartName = "oarlock"

// A chart is what `helm package` would make.
type chart struct {
	archive []byte
	// metadata is Chart.yaml, as JSON.
	metadata []byte
}

// chartVersion drops the "v", which Helm does not expect.
func chartVersion(version string) string { return strings.TrimPrefix(version, "v") }

// packageChart packs every file of a folder, with the version set, and the registry of its image.
func packageChart(folder, version, registry string) (c chart, err error) {
	files, err := readTree(folder, chartName)
	if err != nil {
		return chart{}, err
	}
	if _, err := setKey(files, "Chart.yaml", "  oarlock.dev/registry", registry); err != nil {
		return chart{}, err
	}
	if _, err := setKey(files, "Chart.yaml", "appVersion", version); err != nil {
		return chart{}, err
	}
	metadata, err := setKey(files, "Chart.yaml", "version", chartVersion(version))
	if err != nil {
		return chart{}, err
	}
	if c.metadata, err = yaml.YAMLToJSON(metadata); err != nil {
		return chart{}, fmt.Errorf("the chart's Chart.yaml: %w", err)
	}
	c.archive, err = tarGz(files)
	return c, err
}

// setKey sets a key, given with its indentation, in one of the files, and returns that file. It changes only the key's line.
func setKey(files []entry, file, key, value string) ([]byte, error) {
	line := regexp.MustCompile(`(?m)^` + key + `: +[^#\s].*$`)
	i := slices.IndexFunc(files, func(e entry) bool { return e.name == chartName+"/"+file })
	if i < 0 || !line.Match(files[i].content) {
		return nil, fmt.Errorf("the chart's %s has no line \"%s: VALUE\"", file, key)
	}
	files[i].content = line.ReplaceAllLiteral(files[i].content, fmt.Appendf(nil, "%s: %q", key, value))
	return files[i].content, nil
}
