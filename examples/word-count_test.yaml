# To run the tests of every example:
#
#   oarlock test examples
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: adds-up-the-lines}
spec:
  files: [word-count.yaml]
  parameters: {word: boat}
  steps:
    - {name: fetch, attempt: 0, exitCode: 1}
    - {name: fetch, outputs: {text: a song, lines: 3}}
    - {name: count, item: 2, result: 5}
    - {name: count, result: 1}
    - {name: report, result: done}
  expect:
    outputs: {summary: done}
    counts: {fetch: 2, count: 3}
    order: [fetch, count, report]
    nodes:
      count(0:1):
        container:
          env: [{name: WORD, value: boat}, {name: TEXT, value: a song}]
      report:
        inputs: {total: 7}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: gives-up-after-three-attempts}
spec:
  files: [word-count.yaml]
  steps:
    - {template: fetch, exitCode: 1}
  expect:
    phase: Failed
    counts: {fetch: 3}
    neverRan: [count, report]
