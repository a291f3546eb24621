# A workflow that waits for a person. On a terminal, `oarlock run` asks. To answer in a script:
#
#   oarlock run examples/approval.yaml --stub 'approve=echo staging > /tmp/target'
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: approval-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: build
            template: say
            arguments:
              parameters: [{name: text, value: built version 1.4}]
        - - {name: approve, template: approve}
        - - name: deploy
            template: say
            when: "{{steps.approve.outputs.parameters.target}} != nowhere"
            arguments:
              parameters: [{name: text, value: "deployed to {{steps.approve.outputs.parameters.target}}"}]

    - name: approve
      suspend: {}
      inputs:
        parameters:
          - name: target
            description: Where should this build go?
            enum: [nowhere, staging, production]
            default: staging
      outputs:
        parameters:
          - name: target
            valueFrom: {supplied: {}}

    - name: say
      inputs:
        parameters: [{name: text}]
      container:
        image: busybox
        command: [echo, "{{inputs.parameters.text}}"]
