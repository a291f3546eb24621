//go:build linux

package iohelper

import (
	"path"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
)

// isURL reports whether a location is on an HTTP server, which has no folders.
func isURL(l *storage.Location) bool { return l.HTTP != nil || l.Artifactory != nil }

// isMarker reports whether an empty object under a key would only mark a folder.
func isMarker(key string) bool { return strings.HasSuffix(key, "/") }

func cleaned(key string) string {
	if key == "" {
		return ""
	}
	return path.Clean(key)
}

// folder returns the prefix of the keys below one.
func folder(key string) string {
	if key == "" {
		return ""
	}
	return strings.TrimSuffix(key, "/") + "/"
}

// objectKey returns the key under which an artifact that is one file is stored.
// Argo Server cleans a key of GCS before it reads it, and HDFS accepts only clean paths.
func objectKey(l *storage.Location) string {
	if l.GCS != nil || l.HDFS != nil {
		return cleaned(l.Key())
	}
	return l.Key()
}

// objectKeys returns the keys under which such an artifact is looked for, in order.
// Earlier versions stored an object of GCS under its key as it was written.
func objectKeys(l *storage.Location) []string {
	if l.GCS != nil {
		return slices.Compact([]string{objectKey(l), l.Key()})
	}
	return []string{objectKey(l)}
}

// folderPrefixes returns the prefixes under which the files of a folder are looked for, in order.
// Argo and Oarlock store them below the cleaned key. Another program may have used the key as it is written.
func folderPrefixes(l *storage.Location) []string {
	if l.HDFS != nil {
		return []string{folder(cleaned(l.Key()))}
	}
	return slices.Compact([]string{folder(cleaned(l.Key())), folder(l.Key())})
}

// inputPrefixes is folderPrefixes for an input. As in Argo, an input from GCS may also name just the start of some
// keys.
func inputPrefixes(l *storage.Location) []string {
	if l.GCS != nil && !isMarker(l.Key()) {
		return append(folderPrefixes(l), cleaned(l.Key()))
	}
	return folderPrefixes(l)
}

// listsByPrefix reports whether a data template's key is the start of the keys that it lists, and not a folder.
func listsByPrefix(l *storage.Location) bool { return l.GCS != nil || l.Azure != nil || l.OSS != nil }
