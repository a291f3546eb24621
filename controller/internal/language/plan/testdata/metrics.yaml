- name: a template's metrics are checked as Argo checks them
  main:
    container: {image: i}
    metrics:
      prometheus:
        - {name: a-b, help: h, counter: {value: "1"}}
        - {name: a, help: h, labels: [{key: "a:b", value: v}], counter: {value: "1"}}
        - {name: a, counter: {value: "1"}}
        - {name: a, help: h, histogram: {buckets: [1]}}
        - {name: a, help: h, gauge: {realtime: true, value: "{{resourcesDuration.cpu}}"}}
        - {name: a, help: h, gauge: {realtime: true, value: "1"}}
        - {name: "of_{{workflow.name}}", help: h, when: "{{status}} == Failed", histogram: {buckets: [1, "2.5"], value: "{{outputs.result}}"}}
  want:
    - "spec.templates[0].metrics.prometheus[0]: metric 'a-b': its name is invalid"
    - "spec.templates[0].metrics.prometheus[1]: metric 'a': metric label 'a:b' is invalid"
    - "spec.templates[0].metrics.prometheus[2]: metric 'a': it must contain a help string"
    - "spec.templates[0].metrics.prometheus[3]: metric 'a': missing histogram.value"
    - "spec.templates[0].metrics.prometheus[4]: metric 'a': 'resourcesDuration.*' metrics cannot be used in real-time"
    - "warning: spec.templates[0].metrics.prometheus[5]: metric 'a': real time metrics can only"
- name: a workflow's own fail nothing
  spec: {metrics: {prometheus: [{name: a-b, help: h}, {name: a, help: h}]}}
  want:
    - "warning: spec.metrics.prometheus[0]: metric 'a-b': its name is invalid"
    - "warning: spec.metrics.prometheus[1]: metric 'a': it has no gauge, histogram or counter"
