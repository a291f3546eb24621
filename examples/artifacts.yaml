# One step writes a folder, and the next reads it. To keep both steps' files:
#   oarlock run examples/artifacts.yaml --artifacts out
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: artifacts-
spec:
  entrypoint: main
  archiveLogs: true
  templates:
    - name: main
      steps:
        - - name: write
            template: write
        - - name: count
            template: count
            arguments:
              artifacts:
                - name: verses
                  from: "{{steps.write.outputs.artifacts.verses}}"
        - - name: publish
            template: publish

    - name: write
      container:
        image: busybox
        command: [sh, -c]
        args: ["mkdir /tmp/verses; echo row your boat >/tmp/verses/1; echo down the stream >/tmp/verses/2"]
      outputs:
        artifacts:
          - name: verses
            path: /tmp/verses

    - name: count
      inputs:
        artifacts:
          - name: verses
            path: /tmp/verses
      container:
        image: busybox
        command: [sh, -c]
        args: ["cat /tmp/verses/* | wc -w | tee /tmp/total"]
      outputs:
        artifacts:
          - name: total
            path: /tmp/total

    - name: publish
      resource:
        action: create
        setOwnerReference: true
        manifest: |
          apiVersion: v1
          kind: ConfigMap
          metadata:
            name: "{{workflow.name}}"
          data:
            counted: "yes"
