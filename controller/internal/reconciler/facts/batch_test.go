package facts

import "testing"

func TestLargeNodesComeInSmallerBatches(t *testing.T) {
	for nodeSize, want := range map[int]int{0: 500, 200: 500, 20 << 10: 204, 1 << 20: minBatch} {
		f := Facts{batch: 500}
		if f.FitBatch(nodeSize); f.Room() != want {
			t.Errorf("nodes of %d bytes come %d at a time, want %d", nodeSize, f.Room(), want)
		}
	}
}
