{{- $name := include "gpu-assay.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-node-verdicts
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
rules:
  # A verdict is deleted some time after its node.
  - apiGroups: [gpuassay.dev]
    resources: [nodeverdicts]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-node-verdicts
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-node-verdicts
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
