# Names, calls, graphs and parameters.
- name: templates
  templates:
    - {name: main, suspend: {}}
    - {name: a_b, suspend: {}}
    - {suspend: {}}
    - {name: none}
    - {name: two, suspend: {}, steps: []}
  want:
    - "spec.templates[1].name: name 'main' is not unique"
    - "spec.templates[2].name: name 'a_b' is invalid"
    - 'spec.templates[3]: name is required'
    - 'spec.templates[4]: template type unspecified'
    - 'spec.templates[5]: multiple template types specified'
- name: missing templates
  main: {steps: [[{name: a, template: pas}, {name: b}, {name: c, template: pass, onExit: gone}]]}
  spec: {entrypoint: mian, onExit: "{{workflow.name}}", hooks: {h: {expression: "false", template: gone}}}
  want:
    - "spec.entrypoint: template name 'mian' undefined; did you mean 'main'?"
    - "spec.onExit: template name '{{workflow.name}}' undefined"
    - "spec.templates[0].steps[0][0].template: template name 'pas' undefined; did you mean 'pass'?"
    - 'spec.templates[0].steps[0][1]: template or templateRef is required'
    - "spec.templates[0].steps[0][2].onExit: template name 'gone' undefined"
    - "warning: spec.hooks.h.template: template name 'gone' undefined"
- name: recursion
  main: {steps: [[{name: again, template: main, when: "false"}]]}
- name: steps
  main:
    steps:
      - - {name: a, template: pass, withItems: [1], withParam: "[]"}
        - {name: a, template: pass, withSequence: {count: 1, end: 2}}
        - {name: "x-{{workflow.name}}", template: pass, hooks: {h: {template: pass}}}
        - {name: "{{item}}", template: pass}
  want:
    - 'spec.templates[0].steps[0][0]: only one of withItems, withParam, withSequence'
    - "spec.templates[0].steps[0][1].name: name 'a' is not unique"
    - 'spec.templates[0].steps[0][1].withSequence: only one of count or end'
    - 'spec.templates[0].steps[0][2].hooks.h: h Expression required'
    - "spec.templates[0].steps[0][3].name: name '{{item}}' is invalid"
- name: inputs
  main:
    inputs: {parameters: [{name: given}, {name: absent}, {name: mapped, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}
    steps:
      - - {name: a, template: echo}
        - {name: b, template: echo, arguments: {parameters: [{name: text}]}}
        - {name: c, template: echo, arguments: {parameters: [{name: text, valueFrom: {path: /p}}]}}
        - {name: d, template: echo, arguments: {parameters: [{name: "{{inputs.parameters.given}}", value: ""}]}}
  spec: {arguments: {parameters: [{name: given, value: text}]}}
  want:
    - 'spec.entrypoint: inputs.parameters.absent was not supplied'
    - 'spec.templates[0].steps[0][0]: inputs.parameters.text was not supplied'
    - 'spec.templates[0].steps[0][1].arguments.parameters[0]: text.value or text.valueFrom is required'
    - 'spec.templates[0].steps[0][2].arguments.parameters[0].valueFrom: valueFrom only allows'
    - 'spec.templates[0].steps[0][2]: inputs.parameters.text was not supplied'
- name: arguments
  spec:
    arguments:
      parameters: [{name: a, value: x, enum: [b]}, {name: b, value: x, enum: []}, {name: c d, value: x}, {name: e, value: 1}, {name: e, value: 2}]
  want:
    - 'spec.arguments.parameters[0].value: a.value should be present in its enum list'
    - 'spec.arguments.parameters[1].enum: enum should contain at least one value'
    - "spec.arguments.parameters[2].name: name 'c d' is invalid"
    - "spec.arguments.parameters[4].name: name 'e' is not unique"
- name: outputs
  main:
    container: {image: i}
    outputs:
      parameters:
        - {name: a}
        - {name: b, value: x, valueFrom: {path: /p}}
        - {name: c, valueFrom: {default: x}}
        - {name: d, valueFrom: {path: /p, parameter: x}}
        - {name: e, valueFrom: {jqFilter: .}}
        - {name: f, value: x, globalName: a.b}
  templates: [{name: group, steps: [], outputs: {parameters: [{name: a, valueFrom: {path: /p}}]}}]
  want:
    - 'spec.templates[0].outputs.parameters[0]: does not have valueFrom or value'
    - 'spec.templates[0].outputs.parameters[1]: has both valueFrom and value'
    - 'spec.templates[0].outputs.parameters[2]: valueFrom type unspecified'
    - 'spec.templates[0].outputs.parameters[3]: multiple valueFrom types'
    - 'spec.templates[0].outputs.parameters[4]: valueFrom.path must be specified'
    - "spec.templates[0].outputs.parameters[5].globalName: globalName 'a.b' is invalid"
    - 'spec.templates[1].outputs.parameters[0]: valueFrom.parameter or expression must be specified'
- name: a cycle is named without what leads into it
  main:
    dag:
      tasks:
        - {name: tail, template: pass, depends: a}
        - {name: a, template: pass, depends: b.Failed}
        - {name: b, template: pass, depends: root && c}
        - {name: c, template: pass, depends: a}
        - {name: root, template: pass}
  want: ['spec.templates[0].dag.tasks[1]: dependency cycle detected: a->b->c->a']
- name: a task that needs itself
  main: {dag: {tasks: [{name: a, template: pass, dependencies: [a]}]}}
  want: ['spec.templates[0].dag.tasks[0]: dependency cycle detected: a->a']
- name: depends
  main:
    dag:
      tasks:
        - {name: build, template: pass, continueOn: {failed: true}}
        - {name: b, template: pass, depends: biuld}
        - {name: c, template: pass, depends: build.Done}
        - {name: d, template: pass, depends: build.AnySucceeded}
        - {name: 1e, template: pass, dependencies: [build]}
  want:
    - "spec.templates[0].dag.tasks[0].continueOn: cannot use 'continueOn' when using 'depends'"
    - "spec.templates[0].dag.tasks[1].depends: dependency 'biuld' not defined; did you mean 'build'?"
    - 'spec.templates[0].dag.tasks[2].depends: '
    - "spec.templates[0].dag.tasks[3].depends: dependency 'build' uses an items-based condition"
    - 'spec.templates[0].dag.tasks[4].name: name cannot begin with a digit'
    - "spec.templates[0].dag.tasks[4].dependencies: cannot use both 'depends' and 'dependencies'"
- name: a shape and a target that parameters decide
  main: {dag: {target: "a {{workflow.parameters.p}}x", tasks: [{name: a, template: pass, depends: "{{workflow.parameters.p}}"}, {name: b, template: pass}]}}
  templates: [{name: empty, dag: {tasks: []}}]
  spec: {arguments: {parameters: [{name: p, value: b}]}}
  want:
    - "spec.templates[0].dag.target: target 'bx' is not defined"
    - 'spec.templates[1].dag: a DAG must have at least one task'
- name: pods
  main:
    script: {source: s}
    parallelism: 1
    timeout: "30"
    activeDeadlineSeconds: soon
    retryStrategy: {retryPolicy: Often}
    initContainers: [{image: i}]
    sidecars: [{name: wait}]
    podResources: {limits: {gpu: 1}}
  want:
    - 'spec.templates[0].script: script.image may not be empty'
    - 'spec.templates[0].parallelism: parallelism is only valid for steps and dag'
    - 'spec.templates[0].timeout: invalid duration format'
    - 'spec.templates[0].activeDeadlineSeconds: activeDeadlineSeconds must be a positive integer'
    - 'spec.templates[0].retryStrategy.retryPolicy: Often is not a valid RetryPolicy'
    - 'spec.templates[0].initContainers[0]: initContainers must all have container name'
    - 'spec.templates[0].sidecars[0].name: "wait" is a reserved Argo container name'
    - 'spec.templates[0].podResources.limits.gpu: "gpu" is not a valid pod-level resource'
- name: container sets
  main:
    outputs: {parameters: [{name: o, valueFrom: {path: /o}}]}
    volumes: [{name: v}]
    containerSet:
      volumeMounts: [{name: v, mountPath: /m}, {name: v, mountPath: /m}]
      containers: [{name: a, dependencies: [b]}, {name: b, dependencies: [a, c]}]
  want:
    - "spec.templates[0].containerSet.volumeMounts[1].mountPath: mountPath '/m' already mounted"
    - "spec.templates[0].containerSet.containers[1].dependencies[1]: dependency 'c' not defined"
    - 'spec.templates[0].containerSet.containers[0]: dependency cycle detected: a->b->a'
    - 'spec.templates[0].containerSet.containers: containers must have a container named "main"'
- name: fields of pods on other templates
  main: {steps: [], timeout: 1m, activeDeadlineSeconds: 1}
  want:
    - "spec.templates[0].timeout: Steps template doesn't support timeout field"
    - 'spec.templates[0].activeDeadlineSeconds: activeDeadlineSeconds is only valid for leaf templates'
- name: defaults may give those, and an image
  main: {steps: [[{name: a, inline: {container: {}}}]]}
  spec: {templateDefaults: {timeout: 1m, container: {image: i}}}
- name: loops whose numbers are written out
  main:
    retryStrategy: {limit: many}
    steps:
      - - {name: a, template: pass, withSequence: {count: "1000000000"}}
        - {name: b, template: pass, withSequence: {start: 50000, end: 0}}
        - {name: c, template: pass, withSequence: {count: ten}}
        - {name: d, template: pass, withSequence: {start: 1}}
        - {name: e, template: pass, withSequence: {start: 1, end: 50000}}
        - {name: f, template: pass, withSequence: {start: "{{=99999}}", end: 100000}}
  want:
    - 'spec.templates[0].steps[0][0].withSequence: a loop may have at most 50000 items, and this has 1000000000'
    - 'spec.templates[0].steps[0][1].withSequence: a loop may have at most 50000 items, and this has 50001'
    - "warning: spec.templates[0].steps[0][2].withSequence.count: 'ten' is not an integer"
    - 'warning: spec.templates[0].steps[0][3].withSequence: the step fails if it runs: it needs a count or an end'
    - "warning: spec.templates[0].retryStrategy.limit: 'many' is not an integer"
