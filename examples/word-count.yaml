# An ordinary Argo workflow: a DAG with a retry, a fan-out, and outputs passed from task to task.
#
#   oarlock run examples/word-count.yaml -p word=boat
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: word-count-
spec:
  entrypoint: main
  arguments:
    parameters:
      - {name: word, value: row}
  templates:
    - name: main
      dag:
        tasks:
          - name: fetch
            template: fetch
          - name: count
            depends: fetch
            template: count
            withSequence: {start: "1", end: "{{tasks.fetch.outputs.parameters.lines}}"}
            arguments:
              parameters:
                - {name: text, value: "{{tasks.fetch.outputs.parameters.text}}"}
                - {name: line, value: "{{item}}"}
          - name: report
            depends: count
            template: report
            arguments:
              parameters:
                - {name: total, value: "{{=sum(fromJSON(tasks.count.outputs.result))}}"}
      outputs:
        parameters:
          - name: summary
            valueFrom: {parameter: "{{tasks.report.outputs.result}}"}

    # The first attempt fails on purpose.
    - name: fetch
      retryStrategy: {limit: 2}
      script:
        image: busybox
        command: [sh]
        source: |
          echo "fetching the song"
          sleep 0.5
          if [ {{retries}} = 0 ]; then
            echo "the connection dropped" >&2
            exit 1
          fi
          tee /tmp/song <<END
          Row, row, row your boat
          Gently down the stream
          Merrily, merrily, merrily, merrily
          Life is but a dream
          END
          wc -l < /tmp/song > /tmp/lines
      outputs:
        parameters:
          - {name: text, valueFrom: {path: /tmp/song}}
          - {name: lines, valueFrom: {path: /tmp/lines}}

    # What a step prints to stdout is its result.
    - name: count
      inputs:
        parameters: [{name: text}, {name: line}]
      script:
        image: busybox
        command: [sh]
        env:
          - {name: TEXT, value: "{{inputs.parameters.text}}"}
          - {name: LINE, value: "{{inputs.parameters.line}}"}
          - {name: WORD, value: "{{workflow.parameters.word}}"}
        source: |
          sleep $((LINE / 2)).$((LINE % 2 * 5))
          echo "$TEXT" | sed -n "${LINE}p" | grep -oiwF -e "$WORD" | wc -l

    - name: report
      inputs:
        parameters: [{name: total}]
      container:
        image: busybox
        command: [echo, "Times that the song says '{{workflow.parameters.word}}': {{inputs.parameters.total}}"]
