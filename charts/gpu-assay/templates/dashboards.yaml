{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpu-assay.name" . }}-dashboards
  namespace: {{ .Values.dashboards.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.Values.dashboards.labels | default dict) (include "gpu-assay.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with .Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  {{- /* A tenant can export series under the operator's names, but not from the operator's namespace. */}}
  gpu-assay-{{ base $path }}: {{ $.Files.Get $path | replace "OPERATOR_NAMESPACE" $.Release.Namespace | replace "STALE_SECONDS" (include "gpu-assay.staleSeconds" $) | mustFromJson | toJson | quote }}
  {{- end }}
{{- end }}
