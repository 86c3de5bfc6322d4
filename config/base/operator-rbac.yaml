# Generated from charts/gpu-assay by `make generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpu-assay
  namespace: "gpu-assay"
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-assay-operator
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # The patch tells a group's pods of each other. An admission policy allows it nothing else.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # An admission policy allows it only those that select a run's pods.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create]
  # The agent's report comes back in its log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Schedules create, cancel and prune runs, and a TTL deletes them.
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkruns]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkschedules, nodereleases, nodeverdicts, tenantslos]
    verbs: [get, list, watch]
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkruns/status, benchmarkschedules/status, nodereleases/status, tenantslos/status]
    verbs: [patch, update]
  # Some clusters ask for this before an owner reference may block its owner's deletion.
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkruns/finalizers, benchmarkschedules/finalizers, tenantslos/finalizers]
    verbs: [update]
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkreports]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [monitoring.coreos.com]
    resources: [prometheusrules]
    verbs: [get, list, watch, create, update, delete]
  # Tenants' workloads, for queueTime, jobCompletion and preemption. A kind is watched once the cluster has it.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayjobs, rayclusters]
    verbs: [list, watch]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]
  # An agent pod repeats the labels that flavors choose nodes by, so that Kueue gives it that of its own node.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch, create]
  # Only an event says why a claim could not be made or prepared.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To ask who a scraper is, and whether it may read /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-assay-operator
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-assay-operator
subjects:
  - kind: ServiceAccount
    name: gpu-assay
    namespace: "gpu-assay"
