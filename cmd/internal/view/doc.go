// Package view turns workflows into lines of text. It does no I/O and reads no clock.
//
// Names, messages, outputs and logs are users' text. Every function here passes
// them through Clean, so the only escape sequences in its results are its own colours.
package view
