package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

// twentySteps is a chain in which each step reads the one before. Every fifth fails three times, and backs off for seven hours.
func twentySteps() []byte {
	groups := []string{"[" + saying("s0", "1") + "]"}
	for i := 1; i < 20; i++ {
		step := saying(fmt.Sprint("s", i), fmt.Sprintf("{{steps.s%d.outputs.result}}", i-1))
		if i%5 == 4 {
			step = strings.Replace(step, "template: say", "template: flaky", 1)
		}
		groups = append(groups, "["+step+"]")
	}
	const flaky = `{name: flaky, inputs: {parameters: [{name: text}]}, retryStrategy: {limit: 3, backoff: {duration: 1h, factor: 2}},
	  container: {image: i, command: [c], env: [{name: SAY, value: "{{inputs.parameters.text}}"}, {name: ATTEMPT, value: "{{retries}}"},
	  {name: FAILS, value: "3"}, {name: CODE, value: "1"}]}}`
	return fmt.Appendf(nil, `{metadata: {name: w}, spec: {entrypoint: main, templates: [{name: main, steps: [%s]}, %s, %s]}}`,
		strings.Join(groups, ", "), say, flaky)
}

// BenchmarkReplay reads one List of workflows, as kubectl writes it, and replays each. The most memory that is in use after
// a collection is to be the same however many there are.
func BenchmarkReplay(b *testing.B) {
	for _, workflows := range []int{100, 1000} {
		b.Run(fmt.Sprint(workflows), func(b *testing.B) {
			name := filepath.Join(b.TempDir(), "workflows.json")
			file, err := os.Create(name)
			check(b, err)
			out := bufio.NewWriter(file)
			for i := range workflows {
				r := ran(b, bytes.Replace(twentySteps(), []byte("name: w}"), fmt.Appendf(nil, "name: w-%d}", i), 1), &runner.Files{}, nil)
				text, err := json.MarshalIndent(r.Workflow, "", "    ")
				check(b, err)
				fmt.Fprintf(out, "%s%s", map[bool]string{true: `{"items": [`, false: ","}[i == 0], text)
			}
			fmt.Fprint(out, `], "kind": "List"}`)
			check(b, out.Flush())
			check(b, file.Close())

			var peak uint64
			for b.Loop() {
				seen := 0
				eachIn(b, name, func(r records.Record) {
					if v := judge(b, r); !v.same() {
						b.Fatal(v)
					}
					if seen++; seen%50 == 0 {
						var memory runtime.MemStats
						runtime.GC()
						runtime.ReadMemStats(&memory)
						peak = max(peak, memory.HeapAlloc)
					}
				})
				if seen != workflows {
					b.Fatalf("%d were replayed", seen)
				}
			}
			b.ReportMetric(float64(peak)/(1<<20), "live-MiB")
		})
	}
}
