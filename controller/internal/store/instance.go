package store

import "oarlock.dev/oarlock/controller/api"

// OfInstance returns the label requirement that selects the objects of one instanceID, which may be empty.
func OfInstance(instanceID string) string {
	if instanceID == "" {
		return "!" + api.LabelInstanceID
	}
	return api.LabelInstanceID + "=" + instanceID
}
