//go:build !linux

package bench

// processorModel is empty, since only Linux has /proc/cpuinfo.
func processorModel() string { return "" }
