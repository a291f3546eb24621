// Package dbtest gives tests the servers of package dbserver. A test that needs one that is missing skips, or fails if CI=true.
package dbtest

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/dbserver"
)

// Every server has this user.
const (
	User     = dbserver.User
	Password = dbserver.Password
)

// Login is a source of Secrets, all of which hold User and Password as Settings expects.
type Login struct{}

// Get returns the Secret of any name.
func (Login) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	return &corev1.Secret{Data: dbserver.Login()}, nil
}

// Server is a running server, which ends with the test that started it. An error fails that test.
type Server struct {
	*dbserver.Server
	t testing.TB
}

// PostgreSQL starts a PostgreSQL server.
func PostgreSQL(t testing.TB) *Server { return start(t, dbserver.PostgreSQL) }

// MySQL starts a MySQL server. That takes some seconds, so share it.
func MySQL(t testing.TB) *Server { return start(t, dbserver.MySQL) }

// MariaDB starts a MariaDB server, which Argo's settings take for MySQL.
func MariaDB(t testing.TB) *Server { return start(t, dbserver.MariaDB) }

func start(t testing.TB, kind func() (*dbserver.Server, error)) *Server {
	t.Helper()
	server, err := kind()
	if errors.Is(err, dbserver.ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return &Server{server, t}
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", s.Kind, err)
	}
}

// Start starts a server that was stopped.
func (s *Server) Start() {
	s.t.Helper()
	s.check(s.Server.Start())
}

// OfferTLS restarts a PostgreSQL server with a certificate that nobody trusts.
func (s *Server) OfferTLS() {
	s.t.Helper()
	s.check(s.Server.OfferTLS())
}

// Create makes an empty database, and returns a connection to it.
func (s *Server) Create(database string) *sql.DB {
	s.t.Helper()
	db, err := s.Server.Create(database)
	s.check(err)
	s.t.Cleanup(func() { db.Close() })
	return db
}
