package database

import (
	"context"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
)

func TestAReconcileThatWaitsForTheDatabaseIsNotTakenForHung(t *testing.T) {
	dog, db := watchdog.New(60*time.Millisecond), &DB{timeout: time.Hour}
	failure := make(chan error, 1)
	// The inner reconcile is the clock: it waits for nothing, began later, and so is never cancelled first.
	dog.Run(t.Context(), watchdog.Subject{Queue: "waits"}, func(ctx context.Context) time.Time {
		failure <- db.Use(ctx, func(ctx context.Context) error {
			for range 2 {
				dog.Run(t.Context(), watchdog.Subject{Queue: "idles"}, func(ctx context.Context) time.Time {
					<-ctx.Done()
					return time.Time{}
				})
			}
			return context.Cause(ctx)
		})
		return time.Time{}
	})
	if err := <-failure; err != nil {
		t.Error(err)
	}
}
