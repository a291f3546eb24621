// Package console shows a running workflow to a person or to a log.
//
// On a terminal it keeps a live tree at the bottom, scrolls logs above it, and asks for
// what a suspended step needs. Elsewhere it writes one line for each event or log line.
package console
