// Package expr evaluates the four small languages of a workflow: {{tags}},
// expr-lang expressions, `when` and `depends`.
//
// Three rules hold for all of them:
//
//   - A value is data. Text is scanned once, and what is put into it is never scanned again.
//   - Equal inputs give equal results. The time and random numbers come from the Env, the time
//     zone is UTC unless one is named, and maps are read in key order.
//   - Cost is bounded. Each call has a budget, counted in work and not in time, and
//     ends with a *LimitError before it overspends. No input causes a panic.
//
// Every function is safe for concurrent use.
package expr
