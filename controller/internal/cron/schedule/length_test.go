package schedule

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestAScheduleHasRoomToListEverythingAndNoMore(t *testing.T) {
	var fields []string
	for _, bounds := range [][2]int{{0, 59}, {0, 23}, {1, 31}, {1, 12}, {0, 6}} {
		var values []string
		for n := bounds[0]; n <= bounds[1]; n++ {
			values = append(values, strconv.Itoa(n))
		}
		fields = append(fields, strings.Join(values, ","))
	}
	everything := strings.Join(fields, " ")
	if _, err := Parse("CRON_TZ=America/Argentina/ComodRivadavia "+everything, time.UTC, origin); err != nil {
		t.Error(err)
	}
	if _, err := Parse(strings.Repeat("0,", maxLength/2)+everything, time.UTC, origin); err == nil ||
		!strings.Contains(err.Error(), "the limit is 1000") {
		t.Errorf("a longer one gives %v", err)
	}
}
