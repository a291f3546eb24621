package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"sigs.k8s.io/yaml"
)

// Limits hold for the whole installation, however many replicas it has.
type Limits struct {
	// Parallelism bounds the workflows that run at once, and NamespaceParallelism those of each namespace. Zero is no bound.
	Parallelism, NamespaceParallelism int
	// NamespaceOverrides replace NamespaceParallelism. They come from the namespaces' labels.
	NamespaceOverrides map[string]int
	// ResourceRateLimit paces the creation of pods, unless it is nil.
	ResourceRateLimit *RateLimit
}

// ParallelismIn returns the bound on one namespace's workflows or, with no namespace, on all.
func (l *Limits) ParallelismIn(namespace string) int {
	if namespace == "" {
		return l.Parallelism
	}
	if limit, ok := l.NamespaceOverrides[namespace]; ok {
		return limit
	}
	return l.NamespaceParallelism
}

// RateLimit is a token bucket.
type RateLimit struct {
	// Limit is per second.
	Limit float64 `json:"limit"`
	Burst int     `json:"burst"`
}

const (
	// minRate is one pod in about a day.
	minRate = 1e-5
	// maxRate is far more than an API server can take, so a limit that high is treated as none.
	maxRate = 1e6
	// maxRefill is the longest that a bucket may take to fill, which keeps its times from overflowing.
	maxRefill = 10 * 365 * 24 * time.Hour
)

// Interval is the time in which the bucket gains one token.
func (r RateLimit) Interval() time.Duration { return time.Duration(float64(time.Second) / r.Limit) }

func (l *Limits) setRateLimit(value json.RawMessage) error {
	var r *RateLimit
	err := yaml.UnmarshalStrict(value, &r)
	switch {
	case err != nil || r == nil:
		return err
	case r.Limit < minRate || math.IsNaN(r.Limit):
		return fmt.Errorf("limit is %v, and must be a positive number of pods a second", r.Limit)
	case r.Burst < 1:
		return errors.New("burst must be at least 1, or no pod could ever be created")
	case r.Limit < maxRate:
		r.Burst = min(r.Burst, int(maxRefill/r.Interval()))
		l.ResourceRateLimit = r
	}
	return nil
}

// setCount takes a negative number for no bound, as Argo does.
func setCount(field *int, value json.RawMessage) error {
	if err := json.Unmarshal(value, field); err != nil {
		return fmt.Errorf("%s is not a whole number", value)
	}
	*field = max(*field, 0)
	return nil
}
