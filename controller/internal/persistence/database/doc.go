// Package database turns Argo's settings of a SQL server into a pool of connections, and sets
// up Argo's tables in it.
//
// Opening one makes no request. Each new connection reads the Secrets again, so a server
// that is down, or a password that is rotated, needs no restart.
package database
