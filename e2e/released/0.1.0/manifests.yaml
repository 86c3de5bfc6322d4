apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: least}
spec:
  nodes: {selector: {}}
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: most}
spec:
  nodes:
    selector:
      matchLabels: {pool: h100}
      matchExpressions: [{key: rack, operator: NotIn, values: [r1]}]
    maxConcurrent: 25%
    minCoverage: 4
    whenBusy: Skip
    limit: 20
    includeCordoned: true
    tolerations: [{key: example.com/unaccepted, operator: Equal, value: "true", effect: NoSchedule}]
    waitFor: {matchLabels: {nvidia.com/cuda.driver-version.full: 580.95.05}}
  gpus: {resource: nvidia.com/gpu, expected: 8, count: 8, allowShared: false}
  backendPolicy: RequireDevice
  suite: Standard
  benchmarks:
    - {name: fp8, gemm: {dtype: fp8, size: 8192}, timeout: 5m}
    - {name: remote, transfer: {numa: Remote}}
    - {name: half, memoryTest: {percent: 50}}
    - {name: ramp, pipeline: {streams: 8, ramp: true, queueDepth: 32, tasks: 500, tasksPerSecond: 1000}}
    - {name: gather, collective: {operations: [all_gather], dtypes: [half], inPlace: true, sizes: [1048576]}}
    - name: train
      command:
        image: example.com/train:1
        args: [train, --steps, "100"]
        env:
          - {name: MODEL, value: small}
          - {name: TOKEN, secretKeyRef: {name: hub, key: token}}
        mounts: [{path: /data, claim: data}, {path: /config, configMap: settings}]
        format: Json
        metrics: [{name: step, unit: s, better: Lower}]
        sensitivity: Speed
  sampling: {seed: 7, repeats: 8, warmup: 1s, cooldown: 2s}
  budgets:
    - {benchmark: fp8, metric: throughput, min: 600 TFLOP/s}
    - {benchmark: submit, metric: latency, statistic: P99, max: 50us}
    - {benchmark: gather, metric: busBandwidth, variant: all_gather, size: 1048576, min: 10 GB/s}
  requireBudgets: false
  scoring:
    minScore: 0.8
    weights: {correctness: 4, stability: 3, slo: 2, throughput: 1}
    stability: {benchmark: gemm, cv: 2%}
    slo: {benchmark: submit, metric: latency, p99: 50us}
    throughput: {benchmark: gemm, metric: throughput, target: 600 TFLOP/s, cost: 8}
  outliers: {action: Warn, maxDeviation: 20%, minDeviation: 8%}
  baseline: {run: before, factor: DriverVersion, tolerance: {metric: 3%, latency: 25%, score: 5%}}
  hardware:
    gpuCeilingCelsius: 80
    chassisCeilingCelsius: 60
    temperatureGate: true
    maxForeignProcesses: 1
    suppressRefusal: false
    requireCounters: true
    failOnThrottle: true
    linkWidth: 8
    linkGeneration: 4
  pod:
    labels: {team: platform}
    annotations: {example.com/owner: platform}
    resources: {requests: {cpu: 4}, limits: {memory: 16Gi}}
    sharedMemory: 8Gi
    imagePullSecrets: [{name: registry}]
  timeouts: {queue: 30m, perNode: 40m, total: 6h}
  retries: 1
  recordNodeVerdict: true
  advisory: true
  cancel: false
  ttlSecondsAfterFinished: 86400
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: comparison}
spec:
  nodes: {names: [node-1]}
  benchmarks:
    - name: nccl
      command: {image: example.com/nccl-tests:1, args: [all_reduce_perf, -g, "8"], format: NcclTests}
  compare:
    mode: Gate
    reference: {image: example.com/nccl-tests:1}
    candidate: {image: example.com/nccl-tests:2, env: [{name: NCCL_ALGO, value: Ring}]}
    repeats: 8
    calibration: {schedule: control}
    skip: [{benchmark: nccl, metric: busBandwidth, variant: all_reduce, dtype: float, inPlace: true, minSize: 1024, maxSize: 4096}]
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkSchedule
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  timeZone: Europe/Berlin
  suspend: false
  concurrencyPolicy: Replace
  startingDeadlineSeconds: 3600
  successfulRunsHistoryLimit: 2
  failedRunsHistoryLimit: 5
  triggers: {nodeJoined: true, nodeRebooted: true, driverChanged: true, batchWindow: 5m}
  template:
    metadata: {labels: {team: platform}, annotations: {example.com/owner: platform}}
    spec:
      nodes: {selector: {}}
      suite: BurnIn
      sampling: {duration: 30m}
      baseline: {schedule: nightly}
---
apiVersion: gpuassay.dev/v1alpha1
kind: TenantSLO
metadata: {name: chat, namespace: tenant-a}
spec:
  objectives:
    - name: ttft
      target: 99.9
      inferenceLatency: {server: vLLM, signal: TimeToFirstToken, threshold: 200ms, matchLabels: {model_name: llama}}
    - name: own
      target: 99
      inferenceLatency: {histogram: request_milliseconds, unit: Milliseconds, threshold: 1s}
    - name: errors
      target: 99.9
      inferenceAvailability: {server: vLLM, matchLabels: {model_name: llama}}
    - name: queue
      target: 99.5
      queueTime: {threshold: 5m}
      alerting: {labels: {team: platform}, burnRates: [{factor: 5, long: 1h, short: 5m, severity: critical}]}
    - name: jobs
      target: 95
      window: 7d
      jobCompletion: {failureCauses: [OOM, Preemption]}
    - name: utilization
      target: 60
      gpuUtilization:
        alertBelow: 40
        for: 2h
        activeHours: {days: [Mon, Tue], from: "08:00", to: "18:00", timeZone: Europe/Berlin}
    - name: healthy-gpus
      target: 99
      nodeHealth: {maxAge: 7d}
    - name: gateway
      target: 99.5
      ratio: {bad: 'gateway_requests_total{code=~"5.."}', total: gateway_requests_total}
      alerting: {alerts: [{name: TenantSLONoData, severity: info}, {name: TenantSLOSlowBurn, disabled: true}]}
  alerting:
    labels: {team: chat}
    annotations: {runbook_url: "https://example.com/runbooks/chat"}
    minBadEvents: 5
