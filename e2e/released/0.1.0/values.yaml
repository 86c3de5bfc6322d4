image: {repository: example.com/operator, tag: "0.1.0", pullPolicy: Always}
imagePullSecrets: [{name: registry}]
replicas: 3
leaseSeconds: 30
agent:
  image: {repository: example.com/bench-agent, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  imagePullSecrets: [{name: registry}]
  runtimeClassName: nvidia
  priorityClass: {create: false, name: low, value: 0}
trustedNamespaces: [gpu-platform]
allowedTaintKeys: [nvidia.com/gpu]
prometheusRules: {labels: {release: prometheus}}
runbookUrl: https://example.com/runbooks
slo:
  ruleNamespace: monitoring
  allowedAlertLabels: [team]
  gpuResourcePrefixes: [nvidia.com/gpu]
  dcgm: {namespace: gpus, job: dcgm, honorLabels: true}
  prometheus:
    url: https://prometheus.example.com
    interval: 1m
    headers: {X-Scope-OrgID: gpus}
    tokenSecret: {name: prometheus, key: token}
    caConfigMap: {name: ca, key: ca.crt}
alerts: {enabled: true, staleAfter: 48h, labels: {team: platform}, disabled: [GPUAssayNodeNeverTested]}
dashboards: {enabled: true, namespace: monitoring, labels: {grafana_dashboard: "1"}, annotations: {folder: gpus}}
nodeActions: {enabled: true, taint: true, maxFailed: 5}
log: {format: text, level: debug}
crds: {install: false}
rbac: {aggregate: true, aggregateBenchmarkRuns: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}, interval: 1m}
resources: {requests: {cpu: 1}, limits: {memory: 2Gi}}
podAnnotations: {example.com/owner: platform}
podLabels: {team: platform}
priorityClassName: system-cluster-critical
nodeSelector: {pool: system}
tolerations: [{key: example.com/system, operator: Exists}]
affinity: {}
