{{/* The name of the release's objects. */}}
{{- define "gpu-assay.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gpu-assay.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end -}}

{{- define "gpu-assay.labels" -}}
{{ include "gpu-assay.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* An image reference, from a list of the image's values and the chart. */}}
{{- define "gpu-assay.image" -}}
{{- $image := first . -}}
{{ $image.repository }}:{{ $image.tag | default (last .).AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{/* The agent pods' PriorityClass; empty for none. */}}
{{- define "gpu-assay.agentPriorityClass" -}}
{{- $class := .Values.agent.priorityClass -}}
{{- $class.name | default (ternary (printf "%s-agent" (include "gpu-assay.name" .)) "" $class.create) -}}
{{- end -}}

{{/* The key of a failed node's taint, unless it is the default. */}}
{{- define "gpu-assay.ownTaintKey" -}}
{{- $key := .Values.nodeActions.taintKey | default "gpuassay.dev/verdict" -}}
{{- if ne $key "gpuassay.dev/verdict" }}{{ $key }}{{ end -}}
{{- end }}

{{- define "gpu-assay.staleSeconds" -}}
{{- $age := .Values.alerts.staleAfter -}}
{{- mul (regexFind "[0-9]+" $age | atoi) (ternary 86400 3600 (hasSuffix "d" $age)) -}}
{{- end }}
