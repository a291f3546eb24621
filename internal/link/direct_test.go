package link

import "testing"

func TestAWatchThatFallsBehindEndsWithNoGap(t *testing.T) {
	var send func(any)
	items, _ := new(Direct).Stream(t.Context(), "", func(s func(any)) func() { send = s; return func() {} })
	for i := range streamRoom + 1 {
		send(i)
	}
	count := 0
	for item := range items {
		if item != count {
			t.Fatalf("item %d is %v", count, item)
		}
		count++
		send(-1)
	}
	if count != streamRoom {
		t.Errorf("got %d items", count)
	}
}
