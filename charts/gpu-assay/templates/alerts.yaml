{{- if .Values.alerts.enabled -}}
{{- $text := .Files.Get "files/alerts.yaml" | replace "OPERATOR_NAMESPACE" .Release.Namespace -}}
{{- $rules := list -}}
{{- range $text | replace "STALE_SECONDS" (include "gpu-assay.staleSeconds" .) | fromYamlArray -}}
{{- if not (has .alert $.Values.alerts.disabled) -}}
{{- $_ := merge .labels (eq .labels.severity "critical" | ternary (dict "page" "true") (dict)) ($.Values.alerts.labels | default dict) -}}
{{- $url := $.Values.runbookUrl -}}
{{- $_ := set .annotations (empty $url | ternary "runbook" "runbook_url") (printf "%s#%s" ($url | default "gpu-assay docs/runbooks.md") (lower .alert)) -}}
{{- $rules = append $rules . -}}
{{- end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gpu-assay.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.Values.prometheusRules.labels | default dict) (include "gpu-assay.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: gpu-assay
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
