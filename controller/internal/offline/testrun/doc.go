// Package testrun runs the tests of `oarlock test`, and writes first ones. It reads no file.
//
// [NewSources] takes the documents of a test's files, and many tests may share the result. [Sources.Run] then
//  1. checks the test against them, and makes its workflows (sources.go, submit.go);
//  2. runs those on package runner, with the test's mocks and actions (run.go, mocks.go, actions.go),
//     until it ends or seems endless (limits.go);
//  3. compares what came of it with what the test expects (expect.go, expect_node.go).
//
// Whatever is wrong is a manifest.Problem at the line of the test that it concerns.
package testrun
