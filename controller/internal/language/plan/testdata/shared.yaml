# How far a workflow answers for shared templates.
- name: only reached templates count
  main: {steps: [[{name: a, templateRef: {name: lib, template: good}}]]}
  shared:
    lib:
      archiveLog: true
      templates: [{name: bad, plugin: {}}, {name: good, container: {image: i}}]
- name: reach goes through local calls, other templates and hooks
  main: {steps: [[{name: a, templateRef: {name: lib, template: outer}}]]}
  shared:
    lib:
      templates:
        - {name: outer, steps: [[{name: a, template: inner, onExit: last}]]}
        - {name: inner, steps: [[{name: a, templateRef: {name: base, template: t, clusterScope: true}}]]}
        - {name: last, resource: {action: get, flag: []}}
    cluster/base: {templates: [{name: t, container: {image: i}, metrics: {prometheus: [{}]}}]}
  want:
    - 'ClusterWorkflowTemplate base: spec.templates[0].metrics.prometheus[0]: metric'
    - 'WorkflowTemplate lib: spec.templates[2].resource.flag: unknown field'
- name: a reference that parameters decide is followed
  main:
    inputs: {parameters: [{name: which, default: bad}]}
    steps: [[{name: a, templateRef: {name: "{{workflow.parameters.lib}}", template: "{{inputs.parameters.which}}"}}]]
  spec: {arguments: {parameters: [{name: lib, value: lib}]}}
  shared: {lib: {templates: [{name: bad, plugin: {}}]}}
  want: ['WorkflowTemplate lib: spec.templates[0].plugin: expected exactly one key']
- name: a reference that the run decides is left to it
  main: {steps: [[{name: a, templateRef: {name: lib, template: "{{item}}"}, withParam: '["a"]'}]]}
- name: missing
  main:
    steps:
      - - {name: a, templateRef: {name: none, template: t}}
        - {name: b, templateRef: {name: lib, template: build}}
        - {name: c, templateRef: {name: lib}}
        - {name: d, templateRef: {name: lib, template: built}, template: pass}
  shared: {lib: {templates: [{name: built, container: {image: i}}]}}
  want:
    - 'spec.templates[0].steps[0][0].templateRef: template reference none.t not found: there is no WorkflowTemplate none'
    - "spec.templates[0].steps[0][1].templateRef: template reference lib.build not found; did you mean 'built'?"
    - 'spec.templates[0].steps[0][2].templateRef: template name is required'
    - 'spec.templates[0].steps[0][3].template: template name cannot be specified with templateRef'
- name: faults of a workflowTemplateRef lie in it
  spec: {templates: null, entrypoint: null, workflowTemplateRef: {name: lib}}
  shared:
    lib:
      entrypoint: a
      archiveLog: true
      podGC: {strategy: Soon}
      arguments: {parameters: [{name: p}]}
      templates: [{name: a, container: {}}, {name: unreached, plugin: {}}]
  want:
    - 'WorkflowTemplate lib: spec.archiveLog: unknown field'
    - "WorkflowTemplate lib: spec.podGC.strategy: unknown strategy 'Soon'"
    - 'WorkflowTemplate lib: spec.arguments.parameters[0]: p.value or p.valueFrom is required'
    - 'WorkflowTemplate lib: spec.templates[0].container: container.image may not be empty'
- name: workflowTemplateRef excludes templates
  spec: {workflowTemplateRef: {name: lib}}
  shared: {lib: {}}
  want: ['spec.templates: templates cannot be used together with workflowTemplateRef']
- name: what only a hook reaches is checked leniently
  spec: {hooks: {h: {expression: "false", templateRef: {name: lib, template: t}}}}
  shared: {lib: {templates: [{name: t, container: {image: "{{inputs.parameters.x}}"}}]}}
  want: ['warning: WorkflowTemplate lib: spec.templates[0].container.image: failed to resolve']
