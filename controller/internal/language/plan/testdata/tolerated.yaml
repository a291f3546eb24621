# What some Argo runs: plain lint refuses it, and the controller only warns.
- name: unknown fields
  runs: true
  main: {resubmitPendingPods: true, steps: [[{name: a, templateRef: {name: lib, template: t}, retries: 2}]]}
  spec: {ttlSecondsAfterFinished: 0}
  shared: {lib: {templates: [{name: t, container: {image: i, limits: {cpu: 1}}}]}}
  want:
    - 'spec.ttlSecondsAfterFinished: unknown field'
    - 'spec.templates[0].resubmitPendingPods: unknown field'
    - 'spec.templates[0].steps[0][0].retries: unknown field'
    - 'WorkflowTemplate lib: spec.templates[0].container.limits: unknown field'
- name: artifacts
  runs: true
  main:
    dag:
      tasks:
        - name: a
          template: t
          arguments: {artifacts: [{name: unused, raw: {data: "{{tasks.a.outputs.result}}"}}, {name: h, hdfs: {path: relative}}]}
  templates:
    - name: t
      script: {image: i, source: s}
      inputs: {artifacts: [{name: a, path: /a, raw: {data: "{{inputs.parameters.foreign}}"}}, {name: b, path: /a, optional: true}]}
      outputs: {artifacts: [{name: o, path: /o, hdfs: {}}]}
  want:
    - "spec.templates[0].dag.tasks[0].arguments.artifacts[0].raw.data: missing dependency 'a'"
    - 'spec.templates[0].dag.tasks[0].arguments.artifacts[1].hdfs.path: hdfs.path must be an absolute'
    - 'spec.templates[1].inputs.artifacts[0].raw.data: failed to resolve'
    - "spec.templates[1].inputs.artifacts[1].path: path '/a' already mounted"
    - 'spec.templates[1].outputs.artifacts[0].hdfs: hdfs.path is required'
- name: hooks, and what only they reach
  runs: true
  main:
    dag:
      tasks:
        - {name: a, template: pass, onExit: gone}
        - {name: b, template: pass, hooks: {exit: {template: gone}, h: {templateRef: {name: lib, template: t}}}}
  shared: {lib: {templates: [{name: t}]}}
  want:
    - "spec.templates[0].dag.tasks[0].onExit: template name 'gone' undefined"
    - "spec.templates[0].dag.tasks[1].hooks.exit.template: template name 'gone' undefined"
    - 'spec.templates[0].dag.tasks[1].hooks.h: h Expression required'
    - 'WorkflowTemplate lib: spec.templates[0]: template type unspecified'
- name: dependencies
  runs: true
  main:
    dag: {tasks: [{name: a, template: pass}, {name: b, template: pass}, {name: c, template: pass, dependencies: [a || b]}]}
  templates:
    - {name: spare, dag: {tasks: [{name: a, template: pass}, {name: b, template: pass, depends: a & a.Failed}]}}
    - {name: items, dag: {tasks: [{name: a, template: pass}, {name: b, template: pass, depends: a.AnySucceeded || a}]}}
  want:
    - "spec.templates[0].dag.tasks[2].dependencies: an entry is not just a task's name"
    - 'spec.templates[1].dag.tasks[1].depends: invalid depends'
    - "spec.templates[2].dag.tasks[1].depends: dependency 'a' uses an items-based condition"
- name: inline templates
  runs: true
  main: {steps: [[{name: a, inline: {suspend: {}}}, {name: b, inline: {container: {image: i}, parallelism: 1}}]]}
  want: ['spec.templates[0].steps[0][1].inline.parallelism: parallelism is only valid']
- name: tags that Argo does not see
  runs: true
  main:
    inputs: {parameters: [{name: unused, default: "{{workflow.parameters.x}}"}]}
    steps: [[{name: a, template: t, when: "{{steps.named.status}} == x"}]]
  templates: [{name: t, container: {image: i, args: ["{{ lookup({{item.key}}) }}"]}}]
  want:
    - 'spec.templates[0].inputs.parameters[0].default: failed to resolve'
    - 'spec.templates[0].steps[0][0].when: failed to resolve {{steps.named.status}}'
    - 'spec.templates[1].container.args[0]: failed to resolve {{item.key}}'
- name: checks that some versions lack
  runs: true
  main:
    pendingTimeout: 1m
    steps: [[{name: a, template: echo, arguments: {parameters: [{name: text, value: v, enum: []}]}}]]
  templates:
    - name: t
      container: {image: i}
      sidecars: [{name: supervisor, image: i}]
      synchronization: {semaphore: {}}
      metrics: {prometheus: [{name: "job:runs", help: h, counter: {value: "1"}}]}
  want:
    - "spec.templates[0].pendingTimeout: Steps template doesn't support"
    - 'spec.templates[0].steps[0][0].arguments.parameters[0].enum: enum should contain'
    - 'spec.templates[1].sidecars[0].name: "supervisor" is a reserved'
    - 'spec.templates[1].synchronization: semaphores[0]'
- name: beside a workflowTemplateRef
  runs: true
  spec: {templates: null, entrypoint: a, workflowTemplateRef: {name: lib}, arguments: {parameters: [{name: p, value: 1}, {name: p, value: 2}]}}
  shared: {lib: {podGC: {strategy: Never}, templates: [{name: a, suspend: {}}]}}
  want:
    - "spec.arguments.parameters[1].name: name 'p' is not unique"
    - "WorkflowTemplate lib: spec.podGC.strategy: unknown strategy 'Never'"
- name: what lint only warns of, too
  runs: true
  main: {container: {image: i, args: ["{{=nosuch(1)}}"]}, priority: 5}
  want:
    - 'warning: spec.templates[0].container.args[0]: the tag stays as text'
    - 'warning: spec.templates[0].priority: this is ignored for a pod with no priority class'
