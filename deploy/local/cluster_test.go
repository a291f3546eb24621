//go:build linux

package local_test

func holdCluster([]string) error { return nil }
