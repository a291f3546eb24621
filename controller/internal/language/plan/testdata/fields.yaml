# Strict decoding. validate_test.go says what the keys mean.
- name: each misspelling is named, and causes no other fault
  main:
    input: {parameters: [{name: a, default: b}]}
    container: {imgae: i, Args: ["{{inputs.parameters.a}}"]}
  spec: {paralelism: 2}
  want:
    - 'spec.paralelism: unknown field "paralelism"; did you mean "parallelism"?'
    - 'spec.templates[0].input: unknown field "input"; did you mean "inputs"?'
    - 'spec.templates[0].container.imgae: unknown field "imgae"; did you mean "image"?'
    - 'spec.templates[0].container.Args: unknown field "Args"; did you mean "args"?'
- name: a misspelling hides no other fault
  main: {steps: [[{name: a, templte: nope}]]}
  want:
    - 'spec.templates[0].steps[0][0].templte: unknown field'
    - "spec.templates[0].steps[0][0].template: template name 'nope' undefined"
- name: a field of a task is not one of a step
  main: {steps: [[{name: a, template: pass, depends: b}]]}
  want: ['spec.templates[0].steps[0][0].depends: unknown field "depends"']
- name: wrong types
  main:
    container: {image: i, command: sleep, args: [10], resources: {limits: {nvidia.com/gpu: lots}}}
    retryStrategy: {limit: 1.5}
  spec: {parallelism: "2", priority: 3000000000, nodeSelector: {a.b/c: true}}
  want:
    - 'spec.parallelism: expected a whole number, found the string "2"'
    - 'spec.priority: expected a 32-bit whole number, found the number 3000000000'
    - 'spec.nodeSelector["a.b/c"]: expected a string, found the boolean true; put it in quotes'
    - 'spec.templates[0].container.command: expected a list, found the string "sleep"'
    - 'spec.templates[0].container.args[0]: expected a string, found the number 10'
    - 'spec.templates[0].container.resources.limits["nvidia.com/gpu"]: "lots" is invalid'
    - 'spec.templates[0].retryStrategy.limit: expected a 32-bit whole number or a string'
- name: steps is a list of lists
  main: {steps: [{name: a, template: pass}]}
  want: ['spec.templates[0].steps[0]: expected a list, found a mapping']
- name: forms that Argo accepts
  main:
    steps:
      - null
      - []
      - - {name: a, template: pass, withItems: [1, true, null, [1], {k: v}, s]}
        - {name: b, template: echo, arguments: {parameters: [{name: text, value: 1, enum: [1, true]}]}}
- name: a mapping as a value is empty, as in Argo
  spec: {arguments: {parameters: [{name: a, value: {b: c}}]}}
  want: ['warning: spec.arguments.parameters[0].value: a mapping is read as an empty string']
- name: an artifact plugin without a configuration is not used
  main: {inputs: {artifacts: [{name: a, path: /a, plugin: {name: p, key: k}}]}, container: {image: i, args: ["{{inputs.artifacts.a.path}}"]}}
  want: ["warning: spec.templates[0].inputs.artifacts[0].plugin: without a configuration the name 'p' is ignored"]
- name: artifacts are named, placed and supplied
  main:
    steps:
      - [{name: a, template: files}]
      - [{name: b, template: files, arguments: {artifacts: [{name: in, from: "{{steps.a.outputs.artifacts.uot}}"}, {name: bare}]}}]
  templates:
    - name: files
      container: {image: i}
      inputs: {artifacts: [{name: in, path: /a/../../b}]}
      outputs: {artifacts: [{name: out}]}
  want:
    - 'spec.templates[0].steps[0][0]: inputs.artifacts.in was not supplied'
    - 'spec.templates[0].steps[1][0].arguments.artifacts[1]: bare.from, artifact location, or key is required'
    - "spec.templates[0].steps[1][0].arguments.artifacts[0].from: failed to resolve {{steps.a.outputs.artifacts.uot}}: its template has no such output; did you mean 'out'?"
    - "spec.templates[1].inputs.artifacts[0]: artifact 'in': its path contains '..'"
    - "spec.templates[1].outputs.artifacts[0]: artifact 'out': it did not specify a path"
- name: templates that call out
  main: {resource: {action: delete, flags: [--kubeconfig, /k, pods, --all]}, outputs: {parameters: [{name: p, valueFrom: {path: /p}}]}}
  templates: [{name: two, plugin: {a: {}, b: {}}}, {name: bare, resource: {action: create}}]
  want:
    - 'spec.templates[0].outputs.parameters[0]: valueFrom.jqFilter or jsonPath must be specified'
    - 'warning: spec.templates[0].resource: the step fails if it runs: successCondition, failureCondition and outputs are not supported for delete action'
    - 'spec.templates[1].plugin: expected exactly one key'
    - 'spec.templates[2].resource: either manifest or manifestFrom must be specified'
- name: inline templates and defaults are strict too
  main: {dag: {tasks: [{name: a, inline: {container: {image: i}, metrics: {prometheus: [{}]}}}]}}
  spec: {templateDefaults: {archiveLocation: {plugin: {nome: p}}}}
  want:
    - 'spec.templates[0].dag.tasks[0].inline.metrics.prometheus[0]: metric'
    - 'spec.templateDefaults.archiveLocation.plugin.nome: unknown field'
