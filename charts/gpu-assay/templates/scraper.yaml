{{- if .Values.metrics.secure -}}
{{- $name := include "gpu-assay.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-metrics-reader
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if .Values.serviceMonitor.enabled }}
---
# The ServiceMonitor's own identity. Prometheus's token could do much more, and would travel in plain HTTP.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-scraper
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-metrics-reader
subjects:
  - kind: ServiceAccount
    name: {{ $name }}-scraper
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
