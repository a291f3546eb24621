package job

import "slices"

const (
	// PluginsDir has a volume for each artifact plugin, under its name. The plugin and the helper see it at the same path.
	PluginsDir = "/tmp/artifact-plugins"
	// PluginSocket is the file in that volume on which the plugin listens.
	PluginSocket = "socket"
)

// Plugins returns the names of the artifact plugins that the job needs, in order and once each.
func (j Job) Plugins() []string {
	var names []string
	for _, a := range j.Artifacts() {
		if a.ByPlugin() {
			names = append(names, a.Plugin.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
