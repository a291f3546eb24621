// Package replay decides a finished workflow again, and says where Oarlock would have done otherwise than its record shows.
//
// [Judge] goes through these stages:
//  1. original.go works out what was submitted, and the templates and ConfigMaps that it read, from the record.
//  2. run.go runs that on package runner. Each pod does what its node says that it did (results.go), and the engine is
//     given the results in an order that the record's times allow (order.go).
//  3. compare.go lists the differences, and causes.go drops those that only follow from others.
//  4. listed.go names the entry of docs/reference/compatibility.md that explains a difference, where one does.
//
// A record has times in whole seconds, and does not say when its controller saw each result. So if the first order gives
// a difference, others are tried, and the nearest run counts. A difference that changes when the run is repeated with
// another seed and clock is one that the record cannot decide, and is reported as not judged.
package replay
