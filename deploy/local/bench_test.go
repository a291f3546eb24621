//go:build linux

package local_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/deploy/local"
)

// BenchmarkStart includes three replicas, as in `oarlock run`.
func BenchmarkStart(b *testing.B) {
	needPrograms(b, "oarlock-controller")
	var alone time.Duration
	var kube float64
	for b.Loop() {
		began := time.Now()
		cluster := start(b, local.Options{})
		alone += time.Since(began)
		kube += cpuMilliseconds(b, "oarlock-kube")
		for range 3 {
			_, err := cluster.StartReplica(b.Context(), local.ReplicaOptions{})
			must(b, err)
		}
		must(b, cluster.WaitReady(b.Context()))
		b.StopTimer()
		must(b, cluster.Stop())
		b.StartTimer()
	}
	b.ReportMetric(alone.Seconds()/float64(b.N), "s-before-replicas/op")
	b.ReportMetric(kube/float64(b.N), "kube-cpu-ms-before-replicas/op")
}

// BenchmarkFanOut creates b.N short pods as fast as it can, and waits for them all.
func BenchmarkFanOut(b *testing.B) {
	f := exclusive(b)
	node, kube := cpuMilliseconds(b, "oarlock-node"), cpuMilliseconds(b, "oarlock-kube")
	b.ResetTimer()
	f.fanOut(b.N)
	b.ReportMetric((cpuMilliseconds(b, "oarlock-node")-node)/float64(b.N), "node-cpu-ms/op")
	b.ReportMetric((cpuMilliseconds(b, "oarlock-kube")-kube)/float64(b.N), "kube-cpu-ms/op")
}

// cpuMilliseconds is the processor time of the named children of this process, and of those that they have waited for.
func cpuMilliseconds(b *testing.B, program string) (total float64) {
	paths, err := filepath.Glob("/proc/[0-9]*")
	must(b, err)
	for _, path := range paths {
		line, _ := os.ReadFile(path + "/cmdline")
		stat, _ := os.ReadFile(path + "/stat")
		name, _, _ := strings.Cut(string(line), "\x00")
		fields := strings.Fields(string(stat))
		if filepath.Base(name) != program || len(fields) == 0 || fields[3] != strconv.Itoa(os.Getpid()) {
			continue
		}
		for _, field := range fields[13:17] {
			ticks, err := strconv.ParseFloat(field, 64)
			must(b, err)
			total += ticks * 10
		}
	}
	return total
}
