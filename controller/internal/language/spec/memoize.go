package spec

import (
	"fmt"
	"math"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// validMemoKey is Argo's rule for a key, limited to the length that a ConfigMap's key may have.
var validMemoKey = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9]{0,252}$`)

// Memoize reuses the outputs of an earlier success with the same key.
type Memoize struct {
	Key    string    `json:"key"`
	MaxAge string    `json:"maxAge,omitempty"`
	Cache  MemoCache `json:"cache"`
}

// MemoCache names a ConfigMap in the controller's namespace.
type MemoCache struct {
	ConfigMap MemoConfigMap `json:"configMap"`
}

// MemoConfigMap is the ConfigMap that holds a cache.
type MemoConfigMap struct {
	Name string `json:"name,omitempty"`
}

// CheckKey refuses a key that no cache can hold. Its tags must be expanded.
func (m Memoize) CheckKey() error {
	if !validMemoKey.MatchString(m.Key) {
		return fmt.Errorf("invalid cache key: %.300s; use up to 253 letters, digits and '-', and start with a letter or digit", m.Key)
	}
	return nil
}

// CheckCache refuses a cache name that no ConfigMap can have. Its tags must be expanded.
func (m Memoize) CheckCache() error {
	if name := m.Cache.ConfigMap.Name; len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("invalid cache: %.300q is not the name of a ConfigMap", name)
	}
	return nil
}

// Age returns how old an entry may be.
func (m Memoize) Age() (time.Duration, error) {
	if m.MaxAge == "" {
		return math.MaxInt64, nil
	}
	age, err := time.ParseDuration(m.MaxAge)
	if err != nil {
		return 0, fmt.Errorf("invalid maxAge: %.300q is not a duration, such as 24h", m.MaxAge)
	}
	return age, nil
}
