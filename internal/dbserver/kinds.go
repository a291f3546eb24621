package dbserver

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // The driver "mysql".
	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".
)

// ErrMissing says that a server's programs are not installed.
var ErrMissing = errors.New("a database server is missing")

func find(pattern, name string) (string, error) {
	if found, _ := filepath.Glob(pattern); len(found) > 0 {
		return found[len(found)-1], nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: there is no %s, and no %s on PATH", ErrMissing, pattern, name)
	}
	return path, nil
}

// FindPostgreSQL returns the folder of PostgreSQL's programs.
func FindPostgreSQL() (string, error) {
	initdb, err := find("/usr/lib/postgresql/*/bin/initdb", "initdb")
	return filepath.Dir(initdb), err
}

// PostgreSQL starts a PostgreSQL server.
func PostgreSQL() (*Server, error) {
	bin, err := FindPostgreSQL()
	if err != nil {
		return nil, err
	}
	return start("postgresql", func(s *Server) error {
		s.argv = []string{filepath.Join(bin, "postgres"), "-D", s.path("data"), "-F", "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", ""}
		s.stopSignal, s.driver, s.system = syscall.SIGINT, "pgx", "postgres"
		s.source = func(database string) string {
			return fmt.Sprintf("host=127.0.0.1 port=%d user=%s password='%s' dbname=%s sslmode=disable", s.Port, User, Password, database)
		}
		if err := s.write("password", Password); err != nil {
			return err
		}
		return s.run(filepath.Join(bin, "initdb"), "-D", s.path("data"), "--no-sync", "--no-locale", "--encoding=UTF8",
			"--auth=scram-sha-256", "--username", User, "--pwfile", s.path("password"))
	})
}

// MySQL starts a MySQL server. That takes some seconds.
func MySQL() (*Server, error) {
	mysqld, err := find("/opt/mysql/bin/mysqld", "mysqld")
	if err != nil {
		return nil, err
	}
	return start("mysql", func(s *Server) error {
		quick := []string{
			mysqld, "--no-defaults", "--datadir", s.path("data"), "--skip-log-bin", "--performance-schema=OFF",
			"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF", "--innodb-redo-log-capacity=16M",
		}
		if err := s.run(append(quick, "--initialize-insecure")...); err != nil {
			return err
		}
		// Argo Server sorts whole rows to find a workflow by name, which the default buffer is too small for.
		return s.prepareMySQL(append(quick, "--sort-buffer-size=8M", "--mysqlx=OFF"))
	})
}

// MariaDB starts a MariaDB server, which Argo's settings take for MySQL.
func MariaDB() (*Server, error) {
	mariadbd, serverErr := find("/usr/sbin/mariadbd", "mariadbd")
	install, installErr := find("/usr/bin/mariadb-install-db", "mariadb-install-db")
	if err := cmp.Or(serverErr, installErr); err != nil {
		return nil, err
	}
	return start("mysql", func(s *Server) error {
		quick := []string{
			"--no-defaults", "--datadir=" + s.path("data"), "--character-set-server=utf8mb4",
			"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF", "--innodb-log-file-size=16M",
		}
		if err := s.run(slices.Concat([]string{install}, quick, []string{"--skip-test-db", "--skip-name-resolve"})...); err != nil {
			return err
		}
		return s.prepareMySQL(append([]string{mariadbd}, quick...))
	})
}

func (s *Server) prepareMySQL(argv []string) error {
	s.argv = append(slices.Clone(argv), "--bind-address=127.0.0.1", "--port", strconv.Itoa(s.Port), "--socket", s.path("socket"),
		"--skip-name-resolve", "--init-file", s.path("grant.sql"))
	// Its log has every commit, and a clean shutdown is slow.
	s.stopSignal, s.driver, s.system = syscall.SIGKILL, "mysql", "mysql"
	s.source = func(database string) string {
		return fmt.Sprintf("%s:%s@tcp(127.0.0.1:%d)/%s?parseTime=true", User, Password, s.Port, database)
	}
	return s.write("grant.sql", fmt.Sprintf("create user if not exists %s identified by '%s';\ngrant all on *.* to %[1]s;\n", User, Password))
}
