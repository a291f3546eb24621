package trial

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/controller/api"
)

const (
	cleaningUp = "cleaning up"
	// An engine has cleaned up once its pods show that, and it has not written for quietFor. If it has not written for
	// givenUpAfter, which is longer than Argo's default interval, it is taken to have left its pods as they are.
	quietFor = time.Second
	// One that has not written for givenUpAfter has left its pods as they are. That is longer than Argo's default pace.
	givenUpAfter = 12 * time.Second
	// maxLabellings bounds the pods that are being labelled for the peer at once.
	maxLabellings = 32
)

// cleanUp waits for the writes that an engine puts off until after a workflow has finished.
func (t *trial) cleanUp(ctx context.Context) error {
	// Stuck workflows have had their time, and will not let their pods go.
	stuck := t.stuck() > 0
	t.putOff = t.recorder.Untidy()
	if t.Fleet.Engine.Peer() && !stuck && !t.Main.Collected && t.Linger == 0 {
		if err := t.labelForPeer(ctx); err != nil {
			return fmt.Errorf("label the peer's finished pods: %w", err)
		}
		t.lastWrite = time.Now()
	}
	writes, since := t.env.Meter.Writes(), time.Now()
	return t.await(ctx, cleaningUp, func() bool {
		if now := t.env.Meter.Writes(); now != writes {
			writes, since = now, time.Now()
			t.lastWrite = since
		}
		quiet := time.Since(since) - t.WatchDelay - t.Linger
		return quiet > givenUpAfter || quiet > quietFor && (stuck || t.recorder.Untidy() == 0)
	})
}

// labelForPeer makes the patches to pods that Argo has yet to make, and counts them as Argo's writes. However it is tuned,
// Argo makes fewer than ten a second, and would be charged for the API server's idle minutes meanwhile.
func (t *trial) labelForPeer(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, api.LabelCompleted)
	var patches errgroup.Group
	patches.SetLimit(maxLabellings)
	for _, name := range t.recorder.UntidyPods() {
		patches.Go(func() error {
			_, err := environment.Send(ctx, t.env.Metered.CoreV1().RESTClient().Patch(types.MergePatchType).
				Namespace(name.Namespace).Resource("pods").Name(name.Name).Body(patch))
			return ignoreGone(err)
		})
	}
	return patches.Wait()
}
