# A server that runs for as long as the steps that call it.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: daemon-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: server, template: server}
        - - name: client
            template: client
            arguments:
              parameters: [{name: address, value: "{{steps.server.ip}}:8080"}]

    - name: server
      daemon: true
      container:
        image: busybox
        command: [sh, -c]
        args: ["mkdir /tmp/site && echo Ahoy > /tmp/site/index.html && exec busybox httpd -f -v -p 8080 -h /tmp/site"]
        readinessProbe:
          tcpSocket: {port: 8080}
          periodSeconds: 1

    - name: client
      inputs:
        parameters: [{name: address}]
      container:
        image: busybox
        command: [busybox, wget, -q, -O-, "http://{{inputs.parameters.address}}/"]
