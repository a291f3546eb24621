# Each warning, beside the nearest pattern that must not have it.
- name: continueOn of a last task
  main:
    dag:
      tasks:
        - {name: a, template: pass, continueOn: {failed: true}}
        - {name: b, template: pass, dependencies: [a], continueOn: {failed: true}}
        - {name: c, template: pass, dependencies: [b], continueOn: {failed: true}}
  want: ['warning: spec.templates[0].dag.tasks[2].continueOn: can fail where Argo succeeds']
- name: an output that may fail
  main: {dag: {tasks: [{name: a, template: t}, {name: b, template: t, depends: a}]}}
  templates: [{name: t, steps: [], outputs: {parameters: [{name: o, valueFrom: {expression: "asInt('x')"}}]}}]
  want: ['warning: spec.templates[0].dag.tasks[0]: can fail where Argo succeeds']
- name: a tag in a value
  spec: {arguments: {parameters: [{name: a, value: "{{pod.name}}"}, {name: b, value: "{{workflow.name}} {{ jinja }}"}]}}
  want: ['warning: spec.arguments.parameters[0].value: can fail where Argo succeeds: {{pod.name}} stays text']
- name: expressions and durations
  main:
    container: {image: "{{=sprig.bcrypt('a')}}", args: ["{{=sprig.trim('a')}}"]}
    timeout: 1 hour
    retryStrategy: {expression: "1 +", backoff: {duration: "10"}}
  want:
    - 'warning: spec.templates[0].container.image: the workflow fails if it comes to this expression'
    - 'warning: spec.templates[0].retryStrategy.expression: the workflow fails if it comes to this expression'
    - "warning: spec.templates[0].timeout: '1 hour' is not a duration"
    - 'warning: spec.templates[0].retryStrategy.backoff: differs from Argo'
- name: items
  main:
    dag:
      tasks:
        - {name: a, template: pass, withItems: [{k: v, unused: 'a"b'}, {k: 'a"b'}], when: "{{item.k}} != x"}
        - {name: b, template: pass, depends: a, withParam: "{{tasks.a.outputs.result}}", when: "'{{item}}' == 'x'"}
  want:
    - 'warning: spec.templates[0].dag.tasks[0].withItems[1]: differs from Argo'
    - 'warning: spec.templates[0].dag.tasks[1].when: differs from Argo'
- name: workflow hooks
  main: {container: {image: i}, outputs: {parameters: [{name: o, value: v, globalName: g}]}}
  spec:
    retryStrategy: {limit: 1}
    hooks: {h: {expression: "true", template: echo, arguments: {parameters: [{name: text, value: "{{workflow.outputs.parameters.g}}"}]}}}
  want: ['warning: spec.hooks.h: differs from Argo', 'warning: spec.hooks.h.arguments.parameters[0]: differs from Argo']
- name: pods
  main:
    script: {image: i, source: echo $$, args: [/var/run/argo/argoexec], volumeMounts: [{name: data, mountPath: /a}, {name: date, mountPath: /b}]}
    podSpecPatch: '{"containers": [{"name": "main", "$patch": "merge", "Image": "i"}]}'
    automountServiceAccountToken: false
  spec: {volumeClaimTemplates: [{metadata: {name: data}}], volumeClaimGC: {strategy: Never}}
  want:
    - 'warning: spec.templates[0].script.source: can fail where Argo succeeds'
    - 'warning: spec.templates[0].script.args[0]: can fail where Argo succeeds'
    - 'warning: spec.templates[0].podSpecPatch: the patch does not fit a pod: containers[0].Image'
    - "warning: spec.templates[0].script.volumeMounts[1]: the step fails if it runs: volume 'date' not found"
    - 'warning: spec.templates[0]: the step fails if it runs: with automountServiceAccountToken'
    - "warning: spec.volumeClaimGC.strategy: unknown strategy 'Never'"
- name: Argo's own volumes
  main:
    container: {image: i, volumeMounts: [{name: var-run-argo, mountPath: /a}, {name: tmp-dir-argo, mountPath: /b}, {name: exec-sa-token, mountPath: /c}]}
  want: ["warning: spec.templates[0].container.volumeMounts[2]: the step fails if it runs: volume 'exec-sa-token' not found"]
- name: the executor's token
  main: {container: {image: i, volumeMounts: [{name: exec-sa-token, mountPath: /c}]}}
  spec: {executor: {serviceAccountName: e}}
- name: continueOn of a named target
  main:
    dag:
      target: b
      tasks:
        - {name: a, template: pass}
        - {name: b, template: pass, dependencies: [a], continueOn: {failed: true}}
        - {name: c, template: pass, dependencies: [b], continueOn: {failed: true}}
  want: ['warning: spec.templates[0].dag.tasks[1].continueOn: can fail where Argo succeeds']
- name: continueOn under a deadline
  main: {steps: [[{name: a, template: pass, continueOn: {failed: true}}], [{name: b, template: pass, continueOn: {failed: true}}]]}
  spec: {activeDeadlineSeconds: 60}
  want: ['warning: spec.templates[0].steps[1][0].continueOn: can fail where Argo succeeds']
- name: an inline input that hides another
  main:
    inputs: {parameters: [{name: same, value: v}, {name: other, value: v}]}
    steps:
      - - name: a
          arguments: {parameters: [{name: same, value: "{{inputs.parameters.same}}"}, {name: other, value: w}]}
          inline: {inputs: {parameters: [{name: same}, {name: other}]}, suspend: {}}
  want: ['warning: spec.templates[0].steps[0][0].inline.inputs.parameters[1]: differs from Argo']
