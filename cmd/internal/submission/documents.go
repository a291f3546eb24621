package submission

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/manifest"
)

// Documents returns the objects, and after them the service accounts that they name, for a namespace that has none.
func (s *Submission) Documents() []manifest.Document {
	docs := slices.Clone(s.docs)
	for _, name := range s.accounts() {
		docs = append(docs, s.document("v1", "ServiceAccount", name, ""))
	}
	return docs
}

// accounts returns the names of the service accounts that the workflow and its templates ask for, sorted.
func (s *Submission) accounts() []string {
	accounts := map[string]bool{}
	for _, d := range s.docs {
		if !isArgo(d, "Workflow") && !isShared(d) {
			continue
		}
		for _, o := range within[object](specOf(d)) {
			// This skips names that contain tags.
			if name := at[string](o, "serviceAccountName"); len(validation.IsDNS1123Subdomain(name)) == 0 {
				accounts[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(accounts))
}

// document makes an object that the files lack. Its fields are JSON, each after a comma.
func (s *Submission) document(apiVersion, kind, name, fields string) manifest.Document {
	metadata, _ := json.Marshal(object{"name": name}) // A string always marshals.
	text := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":%s%s}`, apiVersion, kind, metadata, fields)
	return manifest.Document{File: s.docs[s.workflow].File, APIVersion: apiVersion, Kind: kind, Name: name, JSON: text}
}
