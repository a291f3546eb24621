package replica

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/internal/sleep"
)

// slowServer answers every request after so long.
type slowServer time.Duration

func (s slowServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if !sleep.For(r.Context(), time.Duration(s)) {
		return nil, r.Context().Err()
	}
	return &http.Response{Body: http.NoBody}, nil
}

// timed sends "METHOD PATH" to a server that takes so long, and returns how long it waited.
func timed(ctx context.Context, timeouts *WriteTimeouts, what string, takes time.Duration) (time.Duration, error) {
	method, path, _ := strings.Cut(what, " ")
	request, err := http.NewRequestWithContext(ctx, method, "https://server/api/v1/namespaces/"+path, nil)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	response, err := (&Transport{Next: slowServer(takes), Timeouts: timeouts}).RoundTrip(request)
	if err == nil {
		err = response.Body.Close()
	}
	return time.Since(start), err
}

func TestAWriteThatTimesOutIsGivenLongerNextTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const never = time.Hour
		timeouts := NewWriteTimeouts(5*time.Second, 65*time.Second)
		for i, step := range []struct {
			after time.Duration
			what  string
			takes time.Duration
			want  string
		}{
			{0, "PATCH a/pods/x", 10 * time.Second, "5s"},
			{0, "PATCH a/pods/y", 10 * time.Second, "10s"},
			{0, "PATCH b/pods/x", never, "5s"},
			{0, "POST a/pods", never, "5s"},
			{0, "PATCH a/configmaps/x", never, "5s"},
			// A quick write shortens nothing, and slow ones keep the longer timeout in force.
			{0, "PATCH a/pods/z", 0, "0s"},
			{time.Minute, "PATCH a/pods/x", 10 * time.Second, "10s"},
			{time.Minute, "PATCH a/pods/x", never, "15s"},
			{0, "PATCH a/pods/x", never, "45s"},
			{0, "PATCH a/pods/x", never, "1m5s"},
			{0, "PATCH a/pods/x", never, "1m5s"},
			{slowMemory + time.Second, "PATCH a/pods/x", never, "5s"},
		} {
			time.Sleep(step.after)
			took, err := timed(t.Context(), timeouts, step.what, step.takes)
			if took.String() != step.want {
				t.Errorf("step %d, %s: waited %v, want %s", i, step.what, took, step.want)
			}
			if took < step.takes && (!errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "a webhook is slow")) {
				t.Errorf("step %d: got %v", i, err)
			}
		}
		time.Sleep(never)
		timeouts.mu.Lock()
		defer timeouts.mu.Unlock()
		if len(timeouts.longer) > 0 {
			t.Errorf("%v is left", timeouts.longer)
		}
	})
}

func TestAFixedWriteTimeoutStaysFixed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeouts := NewWriteTimeouts(7*time.Second, 0)
		for range 2 {
			if took, _ := timed(t.Context(), timeouts, "POST a/pods", time.Hour); took != 7*time.Second {
				t.Errorf("waited %v", took)
			}
		}
	})
}

func TestASlowAPIServerIsNoHang(t *testing.T) {
	dog, answer := watchdog.New(300*time.Millisecond), make(chan struct{})
	client := clientOf(t, Transport{}, func(http.ResponseWriter, *http.Request) {
		// The answer waits until a later reconcile, which makes no request, has hung.
		dog.Run(t.Context(), watchdog.Subject{Queue: "later"}, func(context.Context) time.Time {
			<-answer
			return time.Time{}
		})
		close(answer)
	})
	var err error
	_, hang := dog.Run(t.Context(), watchdog.Subject{}, func(ctx context.Context) time.Time {
		_, err = client.Get().Resource("pods").DoRaw(ctx)
		return time.Time{}
	})
	if hang != nil || err != nil {
		t.Errorf("got %+v, %v", hang, err)
	}
}
