# Mistakes that Argo lets through, each beside the nearest patterns that are none.
- name: near misses
  main:
    inputs: {parameters: [{name: p, value: v}]}
    container:
      image: i
      args:
        - "{{input.parameters.p}} {{input.parameters.p}}"
        - "{{ Workflow.name }}"
        - "{{workflows.params.w}}"
        - "{{arguments.parameters.p}}"
        - "{{=input.parameters.p}}"
  spec: {podMetadata: {labels: {a: "{{worfklow.uid}}"}}, arguments: {parameters: [{name: w, value: "{{workflow.parameter.x}}"}]}}
  want:
    - 'warning: spec.templates[0].container.args[0]: {{input.parameters.p}} is not a variable, so it stays in the text; did you mean {{inputs.parameters.p}}?'
    - 'warning: spec.templates[0].container.args[1]: {{Workflow.name}} is not a variable, so it stays in the text; did you mean {{workflow.name}}?'
    - 'warning: spec.templates[0].container.args[2]: {{workflows.params.w}} is not a variable, so it stays in the text; did you mean {{workflow.parameters.w}}?'
    - 'warning: spec.templates[0].container.args[3]: {{arguments.parameters.p}} is not a variable, so it stays in the text; did you mean {{inputs.parameters.p}}?'
    - 'warning: spec.templates[0].container.args[4]: the expression reads input.parameters.p, which is not a variable; did you mean inputs.parameters.p?'
    - 'warning: spec.podMetadata.labels.a: {{worfklow.uid}} is not a variable'
    - 'warning: spec.arguments.parameters[0].value: {{workflow.parameter.x}} is not a variable, so it stays in the text; did you mean {{workflow.parameters.x}}?'
- name: near misses in calls
  main:
    dag:
      tasks:
        - {name: a, template: pass}
        - {name: b, template: echo, depends: a, arguments: {parameters: [{name: text, value: "{{task.a.outputs.result}} {{task.a.status}} {{task.z.status}} {{items}}"}]}}
        - {name: c, template: echo, withItems: [1], arguments: {parameters: [{name: text, value: "{{items}} {{item}}"}]}}
  want:
    - 'warning: spec.templates[0].dag.tasks[1].arguments.parameters[0].value: {{task.a.outputs.result}} is not a variable, so it stays in the text; did you mean {{tasks.a.outputs.result}}?'
    - 'warning: spec.templates[0].dag.tasks[1].arguments.parameters[0].value: {{task.a.status}} is not a variable'
    - 'warning: spec.templates[0].dag.tasks[2].arguments.parameters[0].value: {{items}} is not a variable'
- name: other tools' tags
  main:
    script:
      image: i
      source: |
        {{ .Values.inputs.parameters }} {{ .Input.body.x }} {{ task.task_id }} {{ params.x }} {{ input.name }} {{ items }} {{ step }}
        {{ input.parameters.x | upper }} {{ mod.name }} {{ workflow_name }} ${{ github.workflow }} {{args.service}} {{ tasks }}
- name: arguments that no input takes
  main:
    steps:
      - - name: a
          template: t
          arguments:
            parameters: [{name: mesage, value: v}, {name: size, value: v}]
            artifacts: [{name: data, raw: {data: d}}]
          hooks: {exit: {template: pass, arguments: {parameters: [{name: why, value: v}]}}}
  templates: [{name: t, inputs: {parameters: [{name: message, value: v}, {name: size}]}, suspend: {}}]
  spec: {arguments: {parameters: [{name: global, value: v}]}}
  want:
    - "warning: spec.templates[0].steps[0][0].arguments.parameters[0]: the template has no input 'mesage', so this argument is dropped; did you mean 'message'?"
    - "warning: spec.templates[0].steps[0][0].arguments.artifacts[0]: the template has no input 'data'"
    - "warning: spec.templates[0].steps[0][0].hooks.exit.arguments.parameters[0]: the template has no input 'why'"
- name: conditions
  main:
    steps:
      - - {name: a, template: pass, when: "{{workflow.name}} = heads"}
        - {name: b, template: pass, when: "{{workflow.name}} == a and {{workflow.uid}} == b"}
        - {name: c, template: pass, when: "'{{workflow.name}} == a"}
        - {name: d, template: pass, when: "{{workflow.name}} == my-flow"}
        - {name: e, template: pass, when: "(1 == 1"}
      - - {name: f, template: pass, when: "{{workflow.name}}"}
        - {name: g, template: pass, when: "{{workflow.name}} && {{workflow.uid}} > 3"}
        - {name: h, template: pass, when: "'{{workflow.name}}' > '2020-01-01'"}
        - {name: i, template: pass, when: "a in {{workflow.name}}"}
        - {name: j, template: pass, when: "{{workflow.name}} =~ '^a'"}
        - {name: k, template: pass, when: "{{=workflow.name == 'a b'}}"}
  want:
    - 'warning: spec.templates[0].steps[0][0].when: the step ends in Error'
    - 'warning: spec.templates[0].steps[0][1].when: the step ends in Error'
    - 'warning: spec.templates[0].steps[0][2].when: the step ends in Error'
    - 'warning: spec.templates[0].steps[0][3].when: the step ends in Error'
    - 'warning: spec.templates[0].steps[0][4].when: the step ends in Error'
- name: outputs of a skipped step
  main:
    steps:
      - - {name: a, template: t, when: "false"}
      - - {name: b, template: echo, arguments: {parameters: [{name: text, value: "{{steps.a.outputs.parameters.bare}}"}]}}
        - {name: c, template: echo, arguments: {parameters: [{name: text, value: "{{steps.a.outputs.parameters.safe}} {{steps.a.status}}"}]}}
        - {name: d, template: t, arguments: {parameters: [{name: p, value: "{{steps.a.outputs.result}}"}]}}
        - {name: e, template: echo, when: "false", arguments: {parameters: [{name: text, value: "{{steps.a.outputs.result}}"}]}}
        - {name: f, template: pass, when: "{{steps.a.outputs.result}} == 1"}
  templates:
    - name: t
      inputs: {parameters: [{name: p, value: v}]}
      outputs: {parameters: [{name: bare, valueFrom: {path: /a}}, {name: safe, valueFrom: {path: /b, default: d}}]}
      container: {image: i}
  want:
    - "warning: spec.templates[0].steps[1][0].arguments.parameters[0].value: if 'a' is skipped"
    - "warning: spec.templates[0].steps[1][4].when: if 'a' is skipped"
- name: outputs of a branch that is not taken
  main:
    dag:
      tasks:
        - {name: left, template: pass, when: "false"}
        - {name: after, template: echo, depends: left.Succeeded, arguments: {parameters: [{name: text, value: "{{tasks.left.outputs.result}}"}]}}
        - {name: right, template: pass}
        - name: join
          template: echo
          depends: after.Succeeded || right.Succeeded
          arguments: {parameters: [{name: text, value: "{{tasks.after.outputs.parameters.out}},{{tasks.right.outputs.result}}"}]}
  want: ["warning: spec.templates[0].dag.tasks[3].arguments.parameters[0].value: if 'after' is skipped"]
- name: SSH hosts
  main:
    container: {image: i}
    inputs:
      artifacts:
        - {name: a, path: /a, git: {repo: "git@git.example.com:{{workflow.name}}.git"}}
        - {name: b, path: /b, git: {repo: "ssh://git@github.com:2222/b"}}
        - {name: c, path: /c, git: {repo: "git@github.com:c/c.git"}}
        - {name: d, path: /d, git: {repo: "ssh://git@gitlab.com:22/d"}}
        - {name: e, path: /e, git: {repo: "https://git.example.com/e"}}
        - {name: f, path: /f, git: {repo: "git@git.example.com:f", insecureIgnoreHostKey: true}}
  templates:
    - name: patched
      container: {image: i}
      podSpecPatch: "initContainers: [{name: init, env: [{name: SSH_KNOWN_HOSTS, value: /keys}]}]"
      inputs: {artifacts: [{name: a, path: /a, git: {repo: "git@git.example.com:a"}}]}
  want:
    - 'warning: spec.templates[0].inputs.artifacts[0].git.repo: the clone fails unless the pod is given a known_hosts file: Oarlock has no SSH host key for git.example.com'
    - 'warning: spec.templates[0].inputs.artifacts[1].git.repo: the clone fails'
- name: files in the executor's folder
  main:
    container: {image: i, args: ["cat /var/run/argo/template > /var/run/argo/output.a", "cat /var/run/argo/ctr/main/stdout"]}
    outputs: {parameters: [{name: a, valueFrom: {path: /var/run/argo/output.a}}]}
  templates: [{name: t, container: {image: i, args: [/var/run/argocd/x]}}]
  want: ['warning: spec.templates[0].container.args[1]: can fail where Argo succeeds']
