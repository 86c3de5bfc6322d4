{{- /* No role here writes a status or a report: a verdict is the operator's word alone. */ -}}
{{- $name := include "gpu-assay.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-viewer
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkruns, benchmarkreports, benchmarkschedules, nodereleases, nodeverdicts, tenantslos]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-tenantslo-editor
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [gpuassay.dev]
    resources: [tenantslos]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-benchmarkrun-editor
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateBenchmarkRuns }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkruns, benchmarkschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [gpuassay.dev]
    resources: [benchmarkreports]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-noderelease-editor
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
rules:
  - apiGroups: [gpuassay.dev]
    resources: [nodereleases]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [gpuassay.dev]
    resources: [nodeverdicts]
    verbs: [get, list, watch]
