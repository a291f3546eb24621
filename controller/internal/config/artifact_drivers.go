package config

import "fmt"

// ArtifactDriver registers an artifact plugin.
type ArtifactDriver struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// ConnectionTimeoutSeconds is zero for the default.
	ConnectionTimeoutSeconds int32 `json:"connectionTimeoutSeconds,omitempty"`
}

// ArtifactDrivers is the setting artifactDrivers.
type ArtifactDrivers []ArtifactDriver

// Find returns the first driver of that name.
func (all ArtifactDrivers) Find(name string) (ArtifactDriver, error) {
	for _, d := range all {
		if d.Name == name {
			return d, nil
		}
	}
	return ArtifactDriver{}, fmt.Errorf("artifact driver %q not found in the controller's artifactDrivers", name)
}
