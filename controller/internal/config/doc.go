// Package config reads Argo's workflow-controller-configmap.
//
// Argo Server shares that ConfigMap and refuses keys that it does not know, so
// Oarlock's own Settings come from flags instead. A Config is never edited once
// it is in force: a reload makes a new one.
package config
