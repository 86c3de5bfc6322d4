# The operator's image. A repository under localhost/ is a placeholder: build the images with the Dockerfile, and name
# your registry here and in agent.image.
image:
  repository: localhost/gpu-assay/operator
  # The chart's appVersion if empty.
  tag: ""
  # sha256:...; pins the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
# Secrets in the release's namespace, as [{name: ...}].
imagePullSecrets: []

# One replica works, and the others wait to take over.
replicas: 2
# How long a leader that has gone silent keeps the others waiting. One that is stopped hands over at once.
leaseSeconds: 15

# The pods that measure nodes.
agent:
  image:
    repository: localhost/gpu-assay/bench-agent
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # Secrets, as [{name: ...}], which must exist in each namespace that has runs.
  imagePullSecrets: []
  # For clusters where GPU pods need a RuntimeClass, such as "nvidia".
  runtimeClassName: ""
  # The resources of each step, other than GPUs, in runs that set no pod.resources. Needed under a quota on limits or a
  # small LimitRange. If empty, a step requests 512Mi and the cores that it keeps busy, and has no limit.
  resources: {}
  # Taints that every run tolerates, such as AKS's [{key: sku, value: gpu, effect: NoSchedule}].
  tolerations: []
  # auto: a pod with a command's image runs as 65532, since the image may name root; on OpenShift, as none.
  # none: the cluster or the image chooses. Or a UID for every pod.
  runAsUser: auto
  # Further groups, such as the nodes' render group, which may own /dev/kfd on AMD nodes.
  supplementalGroups: []
  # Gives each run with groups or a fabric check a NetworkPolicy, which keeps other pods from NCCL, MPI and torchrun.
  networkPolicy: true
  priorityClass:
    # Creates a PriorityClass whose pods never preempt others.
    create: true
    # The name to create, by default <release>-agent. With create: false, an existing class, or none if empty.
    name: ""
    # Kubernetes refuses to change this on an existing class.
    value: 0

dra:
  # Also takes GPUs by ResourceClaim, where the cluster has DRA. If false, the operator has no right to any of its kinds.
  enabled: true

# Namespaces whose runs get the platform team's rights, such as tolerating any taint.
# The release's namespace is always one of them.
trustedNamespaces: []
# Keys of the taints that runs in other namespaces may tolerate.
allowedTaintKeys: []

# What RDMA takes on this cluster, by the name that a run gives as its network. The name tcp is there without being
# listed. docs/groups.md has the fields, and config/networks has examples. Such as:
#   infiniband: {transport: IB, resources: {rdma/ib: "1"}}
networks: {}

# Every PrometheusRule: the tenants', and that of alerts.
prometheusRules:
  # Labels that your Prometheus's ruleSelector asks for. kube-prometheus-stack wants {release: <its release>}.
  labels: {}
# Where docs/runbooks.md is published. Every alert links to its section of it.
runbookUrl: ""

# TenantSLOs. The objectives on workloads, nodeHealth and gpuUtilization need the operator scraped: see serviceMonitor.
slo:
  # Puts every tenant's PrometheusRule in this namespace, instead of beside its TenantSLO. Needed where Prometheus
  # enforces a namespace label on tenants' rules, as OpenShift does.
  ruleNamespace: ""
  # The alert labels that tenants may set; "*" is any. List none by which Alertmanager could page another team.
  allowedAlertLabels: []
  # How large the rules of one untrusted namespace may be together.
  maxRuleKiBPerNamespace: 512
  # Exporters of many tenants' series, of which each tenant may read its own. Such as:
  # - {name: ingress, tenantLabel: exported_namespace, labels: {namespace: ingress-nginx}}
  sharedSources: []
  # Times in which nothing is spent and nobody is paged, for all tenants or some. Such as:
  # - {start: "2027-01-09T02:00:00Z", end: "2027-01-09T04:00:00Z", namespaces: [team-a]}
  maintenanceWindows: []
  # Tenants' workloads count if they ask for a resource whose name starts with one of these.
  gpuResourcePrefixes: [nvidia.com/gpu, nvidia.com/mig-, amd.com/gpu, amd.com/spx_, amd.com/dpx_, amd.com/tpx_, amd.com/qpx_, amd.com/cpx_]
  # So do those that claim a device of one of these DRA classes, or from a driver of that name.
  gpuDeviceClasses: [gpu.nvidia.com, mig.nvidia.com, gpu.amd.com]
  # Where dcgm-exporter's series come from. The defaults are the GPU Operator's.
  dcgm:
    namespace: gpu-operator
    # The series' job label. Any if empty.
    job: ""
    # Whether it is scraped with honorLabels, which puts the tenant in the namespace label. Needs job.
    honorLabels: false
  # Where the series of AMD's device metrics exporter come from. They are read once job or namespace is set.
  amdExporter:
    # The series' job label.
    job: ""
    # Whether it is scraped with honorLabels, as by the AMD GPU Operator's ServiceMonitor. Needs job.
    honorLabels: true
    # Where it runs, such as kube-amd-gpu. Needed without honorLabels.
    namespace: ""
  # With a URL, the status of a TenantSLO shows its budgets and alerts, and whether its rules are loaded.
  prometheus:
    url: ""
    interval: 30s
    # Such as {X-Scope-OrgID: gpus}.
    headers: {}
    # Sends the operator's own token, as OpenShift's Thanos Querier wants.
    serviceAccountToken: false
    # Or a bearer token from a Secret in the release's namespace.
    tokenSecret: {name: "", key: token}
    # The certificates to trust, from a ConfigMap in the release's namespace.
    caConfigMap: {name: "", key: ca.crt}

# The platform team's alerts, about nodes and the operator. They need serviceMonitor.
alerts:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # How old a node's verdict may get, in whole days or hours.
  staleAfter: 7d
  # Labels for every alert, to route it.
  labels: {}
  # Names of alerts to leave out, such as GPUAssayNodeNeverTested where no run records verdicts.
  disabled: []

# Grafana dashboards, as a ConfigMap for Grafana's sidecar.
dashboards:
  enabled: true
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# What a node's recorded verdict does to the node. No pod is ever evicted.
nodeActions:
  # Sets the label gpuassay.dev/verdict to Pass or Fail, and lets the operator patch nodes.
  enabled: false
  # Also gives a failed node the taint gpuassay.dev/verdict=Fail:NoSchedule.
  taint: false
  # Where a failure is of some GPUs of a DRA node, taints only those, and lets the operator write DeviceTaintRules.
  deviceTaints: false
  # That taint's key. The cluster autoscaler copies taints that it does not know to new nodes, unless their keys start
  # with status-taint.cluster-autoscaler.kubernetes.io/. The GPU Operator's DaemonSets must tolerate it.
  taintKey: gpuassay.dev/verdict
  # Keys of taints that are lifted from each node whose recorded verdict is Pass, such as one that new nodes join with.
  removeTaints: []
  # Also sets the node condition GPUAssayFailed, for remediation tools, and lets the operator patch nodes/status.
  condition: false
  # The most GPU nodes that are marked as failed at a time: a count, or a percentage that is rounded up.
  maxFailed: 10%

log:
  # json or text.
  format: json
  # error, warn, info, debug or trace.
  level: info

crds:
  # Installs and upgrades the CRDs with the release. Uninstalling keeps them, and so every run, report and SLO.
  install: true

rbac:
  # Adds to the built-in roles: view reads every kind, and edit and admin also write TenantSLOs.
  aggregate: true
  # Also lets edit and admin write BenchmarkRuns and BenchmarkSchedules, which hold GPUs. To allow that in some
  # namespaces only, leave this off and bind the ClusterRole <release>-benchmarkrun-editor there.
  aggregateBenchmarkRuns: false

metrics:
  # Serves /metrics, which has every tenant's figures, only to a token that the cluster allows to get that path.
  secure: true

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # Labels that your Prometheus's serviceMonitorSelector asks for.
  labels: {}
  interval: 30s

# The operator's pod.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  # A quota on limits wants both. The operator has two working threads.
  limits:
    cpu: 2
    memory: 1Gi
# Further variables, as [{name: ..., value: ...}].
env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
