package recordings

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/offline"
	"oarlock.dev/oarlock/test/internal/rig"
)

// replay fails the test for each recording in a folder that has a difference which the manual does not list.
func replay(t *testing.T, folder string) {
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	rig.Check(t, err)
	replayer := offline.Replayer{ArgoVersion: os.Getenv("OARLOCK_TEST_ARGO_VERSION")}
	all, listed := 0, 0
	rig.Check(t, replayer.Files(files, func(name string) (io.ReadCloser, error) { return os.Open(name) }, func(r offline.Record) {
		v := r.Replay()
		// A generated workflow has nothing that a record could not decide.
		if v.NotJudged != nil || slices.ContainsFunc(v.Differences, func(d offline.Difference) bool { return d.Listed == "" }) {
			text, _ := json.Marshal(v)
			t.Errorf("%s", text)
		} else if v.Differences != nil {
			listed++
		}
		all++
	}))
	if t.Logf("Of %d replays, %d have only listed differences.", all, listed); all == 0 {
		t.Error("There is no recording.")
	}
}
