//go:build unix

// Package dbtest starts real PostgreSQL, MySQL and MariaDB servers for tests, on loopback.
//
// It looks for their programs on PATH, where Debian puts PostgreSQL's and MariaDB's, and in /opt/mysql/bin.
// A test that needs one that is missing skips, or fails if CI=true.
package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // The driver "mysql".
	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Every server has this user, who may do anything. The password needs quoting in any address.
const (
	User     = "argo"
	Password = "p@ss/w:rd?"
)

// Login is a source of Secrets, all of which hold User and Password as Settings expects.
type Login struct{}

// Get returns the Secret of any name.
func (Login) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	return &corev1.Secret{Data: map[string][]byte{"username": []byte(User), "password": []byte(Password)}}, nil
}

// startTimeout is how long a server may take to start on a busy machine.
const startTimeout = 3 * time.Minute

// Server is a running server, which ends with the test that started it.
type Server struct {
	// Kind is its key in Argo's settings: postgresql or mysql.
	Kind string
	Port int

	t          testing.TB
	dir        string
	owner      *syscall.Credential
	argv       []string
	stopSignal syscall.Signal
	// driver and source open the database with the given name; system is one that always exists.
	driver, system string
	source         func(database string) string

	stop func()
}

// PostgreSQL starts a PostgreSQL server.
func PostgreSQL(t testing.TB) *Server {
	t.Helper()
	bin := filepath.Dir(find(t, "/usr/lib/postgresql/*/bin/initdb", "initdb"))
	s := newServer(t, "postgresql")
	data := filepath.Join(s.dir, "data")
	s.run(filepath.Join(bin, "initdb"), "-D", data, "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256",
		"--username", User, "--pwfile", s.file("password", Password))
	s.argv = []string{filepath.Join(bin, "postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
	s.stopSignal, s.driver, s.system = syscall.SIGINT, "pgx", "postgres"
	s.source = func(database string) string {
		return fmt.Sprintf("host=127.0.0.1 port=%d user=%s password='%s' dbname=%s sslmode=disable", s.Port, User, Password, database)
	}
	s.Start()
	return s
}

// MySQL starts a MySQL server. That takes some seconds, so share it.
func MySQL(t testing.TB) *Server {
	t.Helper()
	mysqld := find(t, "/opt/mysql/bin/mysqld", "mysqld")
	s := newServer(t, "mysql")
	quick := []string{
		mysqld, "--no-defaults", "--datadir", filepath.Join(s.dir, "data"), "--skip-log-bin", "--performance-schema=OFF",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF", "--innodb-redo-log-capacity=16M",
	}
	s.run(append(quick, "--initialize-insecure")...)
	// Argo Server sorts whole rows to find a workflow by name, which the default buffer is too small for.
	s.startMySQL(append(quick, "--sort-buffer-size=8M", "--mysqlx=OFF"))
	return s
}

// MariaDB starts a MariaDB server, which Argo's settings take for MySQL.
func MariaDB(t testing.TB) *Server {
	t.Helper()
	mariadbd, install := find(t, "/usr/sbin/mariadbd", "mariadbd"), find(t, "/usr/bin/mariadb-install-db", "mariadb-install-db")
	s := newServer(t, "mysql")
	quick := []string{
		"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--character-set-server=utf8mb4",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF", "--innodb-log-file-size=16M",
	}
	s.run(slices.Concat([]string{install}, quick, []string{"--skip-test-db", "--skip-name-resolve"})...)
	s.startMySQL(append([]string{mariadbd}, quick...))
	return s
}

func (s *Server) startMySQL(argv []string) {
	grant := fmt.Sprintf("create user if not exists %s identified by '%s';\ngrant all on *.* to %[1]s;\n", User, Password)
	s.argv = append(slices.Clone(argv), "--bind-address=127.0.0.1", "--port", strconv.Itoa(s.Port), "--socket", filepath.Join(s.dir, "socket"),
		"--skip-name-resolve", "--init-file", s.file("grant.sql", grant))
	// Its log has every commit, and a clean shutdown is slow.
	s.stopSignal, s.driver, s.system = syscall.SIGKILL, "mysql", "mysql"
	s.source = func(database string) string {
		return fmt.Sprintf("%s:%s@tcp(127.0.0.1:%d)/%s?parseTime=true", User, Password, s.Port, database)
	}
	s.Start()
}

func find(t testing.TB, pattern, name string) string {
	t.Helper()
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return found[len(found)-1]
	}
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("a database server is missing: %v", err)
	}
	return path
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", s.Kind, err)
	}
}

func newServer(t testing.TB, kind string) *Server {
	s := &Server{Kind: kind, t: t, stop: func() {}}
	// Not t.TempDir, which another user could not reach.
	dir, err := os.MkdirTemp("", "oarlock-"+kind)
	s.check(err)
	s.dir = dir
	t.Cleanup(func() { s.Stop(); _ = os.RemoveAll(dir) })
	// Neither server will run as root.
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		s.check(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		s.check(os.Chown(dir, uid, gid))
	}
	s.Port = freePort()
	return s
}

// freePort picks a port below those that the system hands out, so that no other test gets it while the server is down.
func freePort() int {
	for {
		port := 20_000 + rand.IntN(10_000)
		if free, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			free.Close()
			return port
		}
	}
}

func (s *Server) file(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.check(os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (s *Server) command(argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return command
}

func (s *Server) run(argv ...string) {
	if output, err := s.command(argv...).CombinedOutput(); err != nil {
		s.check(fmt.Errorf("%w\n%s", err, output))
	}
}

// Start starts a server that was stopped, with its data and on its port, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.check(err)
	defer log.Close()
	command, ended := s.command(s.argv...), make(chan struct{})
	command.Stdout, command.Stderr = log, log
	s.check(command.Start())
	go func() { _ = command.Wait(); close(ended) }()
	s.stop = func() { _ = command.Process.Signal(s.stopSignal); <-ended }

	db, giveUp := s.open(s.system), time.After(startTimeout)
	defer db.Close()
	for db.Ping() != nil {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-giveUp:
		}
		text, _ := os.ReadFile(log.Name())
		s.check(fmt.Errorf("it does not answer:\n%s", text))
	}
}

// Stop ends the server, and so cuts every connection to it.
func (s *Server) Stop() { s.stop() }

func (s *Server) open(database string) *sql.DB {
	db, err := sql.Open(s.driver, s.source(database))
	s.check(err)
	s.t.Cleanup(func() { db.Close() })
	return db
}

// Create makes an empty database, and returns a connection to it.
func (s *Server) Create(database string) *sql.DB {
	s.t.Helper()
	_, err := s.open(s.system).Exec("create database " + database)
	s.check(err)
	return s.open(database)
}

// Settings returns one entry of Argo's settings, as YAML on a line. The Secret must hold User and
// Password under the keys username and password.
func (s *Server) Settings(database, secret string) string {
	return fmt.Sprintf("%s: {host: 127.0.0.1, port: %d, database: %s, tableName: argo_workflows, "+
		"userNameSecret: {name: %s, key: username}, passwordSecret: {name: %[4]s, key: password}}", s.Kind, s.Port, database, secret)
}
