// Package report names what the harness measures, works out medians and ratios, and presents them as a table,
// as JSON and as a page with plots. It does no measuring.
package report
