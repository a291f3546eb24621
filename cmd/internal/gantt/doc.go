// Package gantt draws a run's timeline as one HTML page, with its critical path marked. [Write] draws any run, and a [Chart]
// follows one as it happens.
//
// The page has no script and loads nothing. Every name, message and log line in it is text, cleaned as for a terminal.
package gantt
