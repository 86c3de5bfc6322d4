{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gpu-assay.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "gpu-assay.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "gpu-assay.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # The namespace label must say where a series was scraped: that is how rules tell the operator's from a tenant's.
      honorLabels: false
      {{- if .Values.metrics.secure }}
      authorization:
        credentials: {name: {{ include "gpu-assay.name" . }}-scraper, key: token}
      {{- end }}
{{- end }}
