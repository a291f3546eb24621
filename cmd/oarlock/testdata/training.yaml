# A pipeline as it is written for a production cluster. Tests put the address of a server of their own in place of STORE.
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nightly
  namespace: ml
  labels: {workflows.argoproj.io/controller-instanceid: production}
spec:
  schedules: ["* * * * *"]
  workflowMetadata: {labels: {team: vision}}
  workflowSpec:
    workflowTemplateRef: {name: training}
    arguments: {parameters: [{name: epochs, value: "90"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: tracking, namespace: ml}
stringData: {token: from-the-files}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: training, namespace: ml}
spec:
  entrypoint: main
  onExit: notify
  arguments:
    parameters:
      - {name: epochs, value: "10"}
      - {name: account, value: trainer}
      - {name: dataset, value: imagenet}
      - {name: region, valueFrom: {configMapKeyRef: {name: site, key: region}}}
    artifacts:
      - name: labels
        s3: &bucket
          endpoint: STORE
          insecure: true
          bucket: datasets
          key: labels.csv
          accessKeySecret: {name: aws, key: id}
          secretKeySecret: {name: aws, key: secret}
  serviceAccountName: "{{workflow.parameters.account}}"
  automountServiceAccountToken: false
  executor: {serviceAccountName: executor}
  imagePullSecrets: [{name: registry}]
  artifactRepositoryRef: {configMap: repositories, key: models}
  nodeSelector: {pool: batch}
  tolerations: [{key: batch, operator: Exists}]
  schedulerName: volcano
  podPriorityClassName: batch-low
  securityContext: {runAsUser: 1000, runAsNonRoot: true}
  synchronization: {semaphores: [{configMapKeyRef: {name: quotas, key: trainings}}]}
  retryStrategy: {limit: 1, backoff: {duration: 10m}}
  podSpecPatch: |
    runtimeClassName: nvidia
    nodeSelector: {region: "{{workflow.parameters.region}}"}
    initContainers: [{name: warm, image: warm, command: ["false"]}]
    containers:
      - name: main
        envFrom: [{secretRef: {name: proxy}}]
        resources: {limits: {nvidia.com/gpu: {{workflow.parameters.epochs}}}}
      - {name: logger, image: logger, command: [no-such-logger]}
  templateDefaults:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
    sidecars: [{name: metrics, image: exporter, command: [no-such-exporter]}]
    container:
      env: [{name: SENTRY, valueFrom: {secretKeyRef: {name: sentry, key: dsn}}}]
      livenessProbe: {exec: {command: ["false"]}, periodSeconds: 1, failureThreshold: 1}
  volumeClaimTemplates:
    - metadata: {name: scratch}
      spec: {storageClassName: fast-ssd, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Ti}}}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: "{{workflow.parameters.dataset}}"}}
    - {name: keys, secret: {secretName: gcp, items: [{key: key.json, path: key.json}]}}
    - {name: settings, configMap: {name: hyperparameters}}
    - {name: vault, csi: {driver: secrets-store.csi.k8s.io}}
    - {name: drivers, hostPath: {path: /no/such/drivers, type: Directory}}
  templates:
    - name: main
      inputs: {artifacts: [{name: labels}]}
      dag:
        tasks:
          - {name: cache, template: cache}
          - name: prepare
            template: prepare
            arguments: {artifacts: [{name: labels, from: "{{inputs.artifacts.labels}}"}]}
          - name: train
            depends: prepare && cache
            template: train
            withParam: "{{tasks.prepare.outputs.parameters.folds}}"
            arguments:
              parameters: [{name: rate, value: "{{item.rate}}"}, {name: cache, value: "{{tasks.cache.ip}}"}]
              artifacts: [{name: split, from: "{{tasks.prepare.outputs.artifacts.splits}}", subPath: "{{item.name}}"}]
          - name: evaluate
            depends: train
            template: evaluate
            arguments: {artifacts: [{name: splits, from: "{{tasks.prepare.outputs.artifacts.splits}}"}]}
          - name: publish
            depends: evaluate
            when: "{{tasks.evaluate.outputs.result}} > 0.9"
            inline:
              resource: {action: create, manifest: "{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, metadata: {name: m}}"}
    - name: cache
      daemon: true
      container: {image: redis, command: [redis-server], readinessProbe: {tcpSocket: {port: 6379}}}
    - name: prepare
      inputs:
        artifacts:
          - {name: labels, path: /in/labels.csv}
          - {name: code, path: /src, git: {repo: "http://STORE/training.git"}}
      outputs:
        parameters: [{name: folds, valueFrom: {path: /out/folds.json}}]
        artifacts: [{name: splits, path: /out/splits, archive: {none: {}}, s3: *bucket}]
      container:
        image: registry.example.com/prepare
        command: [prepare, "{{workflow.parameters.dataset}}"]
        securityContext: {readOnlyRootFilesystem: true}
        volumeMounts: [{name: data, mountPath: /data}, {name: scratch, mountPath: /scratch}]
    - name: train
      inputs:
        parameters: [{name: rate}, {name: cache}]
        artifacts: [{name: split, path: /in/split}, {name: weights, path: /in/weights, s3: {key: pretrained/resnet}}]
      outputs:
        parameters: [{name: loss, valueFrom: {path: /out/loss}}]
        artifacts: [{name: model, path: /scratch/model.pt}]
      archiveLocation: {archiveLogs: true, s3: *bucket}
      nodeSelector: {accelerator: a100}
      priorityClassName: gpu-high
      podSpecPatch: '{"runtimeClassName": "gvisor"}'
      retryStrategy: {limit: 3, backoff: {duration: 10m, factor: 2}}
      synchronization: {mutexes: [{name: gpu, database: true}], semaphores: [{database: {key: gpus}}]}
      initContainers: [{name: check, image: cuda, command: [nvidia-smi]}]
      sidecars: [{name: board, image: tensorboard, command: [tensorboard]}]
      script:
        image: registry.example.com/train
        command: [python]
        source: train({{workflow.parameters.epochs}}, {{inputs.parameters.rate}})
        resources: {requests: {cpu: 64, memory: 900Gi}, limits: {nvidia.com/gpu: 8}}
        env:
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tracking, key: token}}}
          - {name: PROJECT, valueFrom: {secretKeyRef: {name: tracking, key: project}}}
          - {name: MODE, valueFrom: {configMapKeyRef: {name: hyperparameters, key: mode}}}
        envFrom: [{configMapRef: {name: cuda}}]
        volumeMounts:
          - {name: data, mountPath: /data}
          - {name: scratch, mountPath: /scratch}
          - {name: keys, mountPath: /keys/key.json, subPath: key.json}
          - {name: settings, mountPath: /settings}
          - {name: vault, mountPath: /vault}
          - {name: drivers, mountPath: /drivers}
    - name: evaluate
      inputs: {artifacts: [{name: splits, path: /in/splits}]}
      container: {image: registry.example.com/evaluate, command: [evaluate]}
    - name: notify
      http: {url: "http://STORE/hook", method: POST}
