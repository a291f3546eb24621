package controller

import (
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inspect/lookup"
)

// Found is a workflow, with its pods and their Events.
type Found = lookup.Found

// A Finder finds workflows by name and by label, in a cluster and in its archive. It only reads, with the caller's own permissions.
type Finder = lookup.Finder

// FinderOptions say how a Finder reaches the archive. All may be zero.
type FinderOptions = lookup.Options

// NewFinder returns a Finder, and makes no request. The caller must close it.
func NewFinder(cluster *rest.Config, options FinderOptions) (*Finder, error) {
	return lookup.New(cluster, options)
}
