package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/config"
)

const (
	defaultTimeoutSeconds = 5
	// defaultConnections bounds a pool that the settings do not. Each replica has one, and
	// PostgreSQL takes 100 connections unless it is told otherwise.
	defaultConnections = 10
	// maxIdleTime keeps a replica from holding on to the connections that it needed in a burst, or for shards that it has lost.
	maxIdleTime = time.Minute
)

// Secrets reads the Secrets that settings name.
type Secrets interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.Secret, error)
}

// Open returns a pool for settings that have passed their Check. The timeout is for each use of it.
func Open(settings config.Database, secrets Secrets, timeout time.Duration) (*DB, error) {
	c := connector{server: settings.Server(), secrets: secrets}
	c.timeout = time.Duration(cmp.Or(settings.ConnectionTimeoutSeconds, defaultTimeoutSeconds)) * time.Second
	var err error
	if settings.PostgreSQL != nil {
		c.login, err = postgreSQL(settings.PostgreSQL)
	} else {
		c.login, err = mySQL(settings.MySQL)
	}
	if err != nil {
		return nil, err
	}
	db := &DB{DB: sql.OpenDB(c), MySQL: settings.PostgreSQL == nil, timeout: timeout}
	pool := cmp.Or(settings.ConnectionPool, &config.ConnectionPool{})
	db.SetMaxOpenConns(cmp.Or(pool.MaxOpenConns, defaultConnections))
	db.SetMaxIdleConns(cmp.Or(pool.MaxIdleConns, defaultConnections))
	db.SetConnMaxIdleTime(maxIdleTime)
	db.SetConnMaxLifetime(time.Duration(pool.ConnMaxLifetime))
	return db, nil
}

// A loginFunc returns a connector for one user.
type loginFunc func(user, password string) (driver.Connector, error)

func address(s config.Server) string {
	if s.Port == 0 {
		return s.Host
	}
	return net.JoinHostPort(strings.Trim(s.Host, "[]"), strconv.Itoa(s.Port))
}

// sslMode uses TLS wherever the server offers it, unless the settings say otherwise. Without ssl, Argo 3.5 to 4.0 do
// the same and Argo 4.1 uses plain text, so this reaches every server that either does. None of them then
// enforces a stricter sslMode.
func sslMode(s *config.PostgreSQL) string {
	if s.SSL && s.SSLMode != "" || s.SSLMode == "disable" {
		return s.SSLMode
	}
	return "prefer"
}

func postgreSQL(s *config.PostgreSQL) (loginFunc, error) {
	// Statements are not prepared under a name, which a pooler such as PgBouncer would lose.
	query := url.Values{"sslmode": {sslMode(s)}, "default_query_exec_mode": {"cache_describe"}}
	target := url.URL{Scheme: "postgres", Host: address(s.Server), Path: s.Database, RawQuery: query.Encode()}
	settings, err := pgx.ParseConfig(target.String())
	return func(user, password string) (driver.Connector, error) {
		own := settings.Copy()
		own.User, own.Password = user, password
		return stdlib.GetConnector(*own), nil
	}, err
}

func mySQL(s *config.MySQL) (loginFunc, error) {
	written := mysql.NewConfig()
	written.Net, written.Addr, written.DBName = "tcp", address(s.Server), s.Database
	written.Params, written.ParseTime = s.Options, true
	// Only parsing tells the driver's own options, such as tls, from system variables.
	settings, err := mysql.ParseDSN(written.FormatDSN())
	return func(user, password string) (driver.Connector, error) {
		own := settings.Clone()
		own.User, own.Passwd, own.Logger = user, password, &mysql.NopLogger{}
		return mysql.NewConnector(own)
	}, err
}

// connector reads the Secrets for each new connection.
type connector struct {
	server  *config.Server
	secrets Secrets
	timeout time.Duration
	login   loginFunc
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	user, err := c.secret(ctx, c.server.UserNameSecret)
	if err != nil {
		return nil, err
	}
	password, err := c.secret(ctx, c.server.PasswordSecret)
	if err != nil {
		return nil, err
	}
	inner, err := c.login(user, password)
	if err != nil {
		return nil, err
	}
	return inner.Connect(ctx)
}

// Driver is part of driver.Connector. A pool never asks for it.
func (connector) Driver() driver.Driver { return nil }

func (c connector) secret(ctx context.Context, ref corev1.SecretKeySelector) (string, error) {
	secret, err := c.secrets.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		// Not wrapped: a caller must not take this for the API server's answer to a request of its own.
		return "", fmt.Errorf("reading the database's Secret: %s", err.Error())
	}
	value, ok := secret.Data[ref.Key]
	if !ok {
		return "", fmt.Errorf("the database's Secret %s has no key %q", ref.Name, ref.Key)
	}
	return string(value), nil
}
