package bench

import "github.com/prometheus/procfs"

// processorModel is empty if the kernel does not say.
func processorModel() string {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return ""
	}
	cores, err := proc.CPUInfo()
	if err != nil || len(cores) == 0 {
		return ""
	}
	return cores[0].ModelName
}
