package config

import (
	"encoding/json"
	"errors"
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// Database says how to reach a SQL server. With both set, PostgreSQL wins, as in Argo.
type Database struct {
	PostgreSQL               *PostgreSQL     `json:"postgresql,omitempty"`
	MySQL                    *MySQL          `json:"mysql,omitempty"`
	ConnectionPool           *ConnectionPool `json:"connectionPool,omitempty"`
	ConnectionTimeoutSeconds int32           `json:"connectionTimeoutSeconds,omitempty"`
	// Reconnection is accepted and has no effect, since whatever fails is tried again for as long as it takes.
	Reconnection json.RawMessage `json:"reconnectionConfig,omitempty"`
}

// Server is what the settings of PostgreSQL and MySQL share. Its Secrets lie beside the ConfigMap.
type Server struct {
	Host           string                   `json:"host"`
	Port           int                      `json:"port,omitempty"`
	Database       string                   `json:"database"`
	TableName      string                   `json:"tableName,omitempty"`
	UserNameSecret corev1.SecretKeySelector `json:"userNameSecret,omitzero"`
	PasswordSecret corev1.SecretKeySelector `json:"passwordSecret,omitzero"`
}

// PostgreSQL is a PostgreSQL server.
type PostgreSQL struct {
	Server      `json:",inline"`
	SSL         bool       `json:"ssl,omitempty"`
	SSLMode     string     `json:"sslMode,omitempty"`
	AzureToken  CloudToken `json:"azureToken,omitzero"`
	AWSRDSToken CloudToken `json:"awsRDSToken,omitzero"`
}

// CloudToken is a way to log in that Argo has and Oarlock lacks. It is read only so that it can be refused by name.
type CloudToken struct {
	Enabled bool   `json:"enabled,omitempty"`
	Scope   string `json:"scope,omitempty"`
	Region  string `json:"region,omitempty"`
}

// MySQL is a MySQL or MariaDB server. Options are parameters of the driver, or system variables.
type MySQL struct {
	Server  `json:",inline"`
	Options map[string]string `json:"options,omitempty"`
}

// ConnectionPool bounds each replica's connections.
type ConnectionPool struct {
	MaxIdleConns    int      `json:"maxIdleConns,omitempty"`
	MaxOpenConns    int      `json:"maxOpenConns,omitempty"`
	ConnMaxLifetime Duration `json:"connMaxLifetime,omitempty"`
}

// Server returns the settings of whichever server is set, or nil.
func (d *Database) Server() *Server {
	switch {
	case d.PostgreSQL != nil:
		return &d.PostgreSQL.Server
	case d.MySQL != nil:
		return &d.MySQL.Server
	}
	return nil
}

var errCloudToken = errors.New("azureToken and awsRDSToken are not supported; use passwordSecret")

// Check refuses settings with which no connection could be made.
func (d *Database) Check() error {
	server := d.Server()
	switch {
	case server == nil:
		return errors.New("one of postgresql and mysql is required")
	case d.PostgreSQL != nil && (d.PostgreSQL.AzureToken.Enabled || d.PostgreSQL.AWSRDSToken.Enabled):
		return errCloudToken
	case server.UserNameSecret.Name == "" || server.PasswordSecret.Name == "":
		return errors.New("userNameSecret and passwordSecret are required")
	}
	return nil
}

// validTable guards against SQL injection, since a statement cannot take a table's name as a parameter.
var validTable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
