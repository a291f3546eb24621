// Package dbserver runs real PostgreSQL, MySQL and MariaDB servers on loopback, for tests and benchmarks. Their data is
// temporary, and is not synced to disk.
//
// It looks for their programs on PATH, where Debian puts PostgreSQL's and MariaDB's, and in /opt/mysql/bin.
package dbserver

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// Every server has this user, who may do anything. The password needs quoting in any address.
const (
	User     = "argo"
	Password = "p@ss/w:rd?"
)

// startTimeout is how long a server may take to start on a busy machine.
const startTimeout = 3 * time.Minute

// Server is a server that runs until Close.
type Server struct {
	// Kind is its key in Argo's settings: postgresql or mysql.
	Kind string
	Port int

	dir        string
	owner      owner
	argv       []string
	stopSignal os.Signal
	// driver and source open the database with the given name; system is one that always exists.
	driver, system string
	source         func(database string) string

	stop func()
}

// start starts a server once prepare has made its data and said how it runs.
func start(kind string, prepare func(*Server) error) (_ *Server, err error) {
	s := &Server{Kind: kind, Port: freePort(), stop: func() {}}
	if s.owner, err = newOwner(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp(s.owner.tempDir(), "oarlock-"+kind); err != nil {
		return nil, err
	}
	if err = s.owner.give(s.dir); err == nil {
		err = prepare(s)
	}
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", kind, err), s.Close())
	}
	return s, nil
}

// freePort picks a port below those that the system hands out, so that nothing else gets it while the server is down.
func freePort() int {
	for {
		port := 20_000 + rand.IntN(10_000)
		if free, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			free.Close()
			return port
		}
	}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// write makes a file that only the server can read.
func (s *Server) write(name, text string) error {
	return errors.Join(os.WriteFile(s.path(name), []byte(text), 0o600), s.owner.give(s.path(name)))
}

func (s *Server) command(argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.SysProcAttr = s.dir, s.owner.attributes()
	return command
}

func (s *Server) run(argv ...string) error {
	if output, err := s.command(argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// Start starts a server that was stopped, with its data and on its port, and waits until it answers.
func (s *Server) Start() error {
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command, ended := s.command(s.argv...), make(chan struct{})
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait(); close(ended) }()
	s.stop = func() { _ = command.Process.Signal(s.stopSignal); <-ended }

	db, err := sql.Open(s.driver, s.source(s.system))
	if err != nil {
		return err
	}
	defer db.Close()
	for giveUp := time.After(startTimeout); db.Ping() != nil; {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-giveUp:
		}
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("it does not answer:\n%s", text)
	}
	return nil
}

// Stop ends the server, and so cuts every connection to it.
func (s *Server) Stop() { s.stop() }

// Close stops the server, and removes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// Create makes an empty database, and returns a connection to it.
func (s *Server) Create(database string) (*sql.DB, error) {
	system, err := sql.Open(s.driver, s.source(s.system))
	if err != nil {
		return nil, err
	}
	defer system.Close()
	if _, err := system.Exec("create database " + database); err != nil {
		return nil, err
	}
	return sql.Open(s.driver, s.source(database))
}

// Login returns the data of the Secret that Settings names.
func Login() map[string][]byte {
	return map[string][]byte{"username": []byte(User), "password": []byte(Password)}
}

// Settings returns one entry of Argo's settings, as YAML on a line. The Secret must hold Login.
func (s *Server) Settings(database, secret string) string {
	return fmt.Sprintf("%s: {host: 127.0.0.1, port: %d, database: %s, tableName: argo_workflows, "+
		"userNameSecret: {name: %s, key: username}, passwordSecret: {name: %[4]s, key: password}}", s.Kind, s.Port, database, secret)
}
