# Which {{tags}} are in scope where.
- name: in a pod
  main:
    inputs: {parameters: [{name: message, default: m}]}
    container:
      image: i
      args:
        - "{{pod.name}} {{ workflow.uid }} {{inputs.parameters}} {{workflow.creationTimestamp.Y}} {{workflow.labels.team}}"
        - "{{.Values.x}} {{ jinja }} {{retries}} {{=inputs.parameters.unchecked}} {{workflow.parameters.{{inputs.parameters.message}}}}"
        - "{{inputs.parameters.mesage}}"
        - "{{workflow.parameters.x}}"
        - "{{workflow.nmae}}"
        - "{{steps.a.id}}"
        - "{{workflow.failures}}"
        - "{{inputs.parameters.message} and so on"
  spec: {workflowMetadata: {labelsFrom: {team: {expression: '"a"'}}}}
  want:
    - "spec.templates[0].container.args[2]: failed to resolve {{inputs.parameters.mesage}}: the template has no such input; did you mean 'message'?"
    - 'spec.templates[0].container.args[3]: failed to resolve {{workflow.parameters.x}}: the workflow has no such argument'
    - "spec.templates[0].container.args[4]: failed to resolve {{workflow.nmae}}; did you mean 'name'?"
    - 'spec.templates[0].container.args[5]: failed to resolve {{steps.a.id}}'
    - 'spec.templates[0].container.args[6]: failed to resolve {{workflow.failures}}'
    - 'spec.templates[0].container.args[7]: failed to resolve {{inputs.parameters.message}: the tag has no closing }}'
- name: in map keys, items and numbers
  main:
    steps: [[{name: a, template: t, withItems: [{k: ["{{workflow.a}}"]}]}]]
  templates: [{name: t, container: {image: i}, nodeSelector: {"{{workflow.b}}": v}, retryStrategy: {limit: "{{workflow.c}}"}}]
  want:
    - 'spec.templates[0].steps[0][0].withItems[0].k[0]: failed to resolve'
    - 'spec.templates[1].nodeSelector["{{workflow.b}}"]: failed to resolve'
    - 'spec.templates[1].retryStrategy.limit: failed to resolve'
- name: a default counts only where it is known to be used
  main: {inputs: {parameters: [{name: a, default: "{{workflow.parameters.x}}"}]}, suspend: {}}
  templates: [{name: t, inputs: {parameters: [{name: a, default: "{{workflow.parameters.x}}"}]}, suspend: {}}]
  want:
    - 'spec.templates[0].inputs.parameters[0].default: failed to resolve'
    - 'warning: spec.templates[1].inputs.parameters[0].default: failed to resolve'
- name: between steps
  main:
    outputs: {parameters: [{name: o, valueFrom: {parameter: "{{steps.last.outputs.result}}"}}]}
    steps:
      - - {name: one, template: echo, arguments: {parameters: [{name: text, value: "{{steps.last.id}}"}]}}
        - {name: many, template: echo, withItems: [{key: v}], arguments: {parameters: [{name: text, value: "{{item.key}}{{item.kye}}"}]}}
      - - name: last
          template: pass
          when: "{{steps.one.outputs.parameters.out}} {{steps.many.outputs.parameters}} {{steps.one.exitCode}}"
          arguments:
            parameters:
              - {name: a, value: "{{steps.one.outputs.parameters.owt}}"}
              - {name: b, value: "{{steps.one.ip}}"}
              - {name: c, value: "{{steps.one.outputs.parameters}}"}
              - {name: d, value: "{{tasks.one.id}}"}
          hooks: {exit: {template: echo, arguments: {parameters: [{name: text, value: "{{steps.last.outputs.result}}"}]}}}
  want:
    - 'spec.templates[0].steps[0][0].arguments.parameters[0].value: failed to resolve {{steps.last.id}}: that step has not run by then'
    - "spec.templates[0].steps[0][1].arguments.parameters[0].value: failed to resolve {{item.kye}}: no item has that key; did you mean 'key'?"
    - 'spec.templates[0].steps[1][0].arguments.parameters[0].value: failed to resolve {{steps.one.outputs.parameters.owt}}: its template has no such output'
    - 'spec.templates[0].steps[1][0].arguments.parameters[1].value: failed to resolve {{steps.one.ip}}'
    - 'spec.templates[0].steps[1][0].arguments.parameters[2].value: failed to resolve {{steps.one.outputs.parameters}}'
    - 'spec.templates[0].steps[1][0].arguments.parameters[3].value: failed to resolve {{tasks.one.id}}'
- name: between tasks
  main:
    dag:
      tasks:
        - {name: a, template: pass}
        - {name: b, template: pass, depends: a}
        - {name: c, template: echo, depends: b, arguments: {parameters: [{name: text, value: "{{tasks.a.outputs.result}}"}]}}
        - {name: d, template: echo, arguments: {parameters: [{name: text, value: "{{tasks.a.outputs.result}}"}]}}
        - {name: e, template: pass, when: "{{tasks.a.outputs.result}} == {{tasks.b.status}}"}
  want:
    - "spec.templates[0].dag.tasks[3].arguments.parameters[0].value: missing dependency 'a'"
    - "warning: spec.templates[0].dag.tasks[4].when: missing dependency 'a'"
    - "spec.templates[0].dag.tasks[4].when: missing dependency 'b'"
- name: an inline template sees its own and its step's
  main:
    inputs: {parameters: [{name: outer, value: v}]}
    steps:
      - - name: a
          withItems: [{k: v}]
          inline:
            inputs: {parameters: [{name: inner, value: v}]}
            container: {image: "{{inputs.parameters.outer}}{{inputs.parameters.inner}}{{item.k}}{{pod.name}}{{inputs.parameters.neither}}"}
  want: ['spec.templates[0].steps[0][0].inline.container.image: failed to resolve {{inputs.parameters.neither}}']
- name: handlers see failures and global outputs
  main: {container: {image: i}, outputs: {parameters: [{name: o, value: v, globalName: stage}]}}
  templates:
    - {name: last, container: {image: "{{workflow.failures}}{{workflow.outputs.parameters.stage}}{{workflow.outputs.parameters.stag}}"}}
  spec: {hooks: {exit: {template: last}}}
  want: ['spec.templates[1].container.image: failed to resolve {{workflow.outputs.parameters.stag}}']
