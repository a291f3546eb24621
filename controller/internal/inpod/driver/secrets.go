package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// Secret returns the content of a Secret's key, which is empty if s names none, or is optional and missing.
func (e *Env) Secret(s *storage.Selector) (string, error) {
	if !s.Set() {
		return "", nil
	}
	return e.mounted("Secret", s, job.SecretPath(s))
}

func (e *Env) mounted(kind string, s *storage.Selector, file string) (string, error) {
	content, err := os.ReadFile(filepath.Join(e.SecretsDir, file))
	if !errors.Is(err, os.ErrNotExist) {
		return string(content), err
	}
	if s.Optional != nil && *s.Optional {
		return "", nil
	}
	return "", fmt.Errorf("%s %q does not exist, or has no key %q", kind, s.Name, s.Key)
}

// secrets reads several keys of Secrets, and keeps the first error.
type secrets struct {
	env *Env
	err error
}

func (r *secrets) exact(s *storage.Selector) string {
	value, err := r.env.Secret(s)
	if r.err == nil {
		r.err = err
	}
	return value
}

// word drops the line break that `echo` and editors leave after a key or password.
func (r *secrets) word(s *storage.Selector) string { return strings.TrimRight(r.exact(s), "\r\n") }
