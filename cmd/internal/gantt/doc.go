// Package gantt draws a run's timeline as one HTML page, with its critical path marked.
//
// The page has no script and loads nothing, and every name in it is text.
package gantt
