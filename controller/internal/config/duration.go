package config

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Duration is a duration that may also be written in days, as in 7d.
type Duration time.Duration

// UnmarshalJSON takes the empty string for zero.
func (s *Duration) UnmarshalJSON(data []byte) error {
	var text string
	err := json.Unmarshal(data, &text)
	var d time.Duration
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	} else if text != "" {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < 0 {
		return fmt.Errorf("%s is not a duration, such as 12h or 7d", data)
	}
	*s = Duration(d)
	return nil
}

func setDuration(field *time.Duration, value json.RawMessage) error {
	var d *metav1.Duration
	if err := json.Unmarshal(value, &d); err != nil {
		return fmt.Errorf("%s is not a duration, such as 30s", value)
	}
	if d != nil {
		*field = d.Duration
	}
	return nil
}
