{{/* The operator's flags for agent pods, as list items. */}}
{{- define "gpu-assay.agentArgs" -}}
{{- with .Values.agent }}
- --agent-image={{ include "gpu-assay.image" (list .image $.Chart) }}
- --agent-image-pull-policy={{ .image.pullPolicy }}
{{- range .imagePullSecrets }}
- --agent-image-pull-secret={{ .name }}
{{- end }}
{{- with include "gpu-assay.agentPriorityClass" $ }}
- --agent-priority-class={{ . }}
{{- end }}
{{- with .runtimeClassName }}
- --agent-runtime-class={{ . }}
{{- end }}
{{- with .resources }}
{{- $resources := dict }}
{{- range $part, $amounts := . }}
{{- $texts := dict }}
{{- range $name, $amount := $amounts }}
{{- $_ := set $texts $name (toJson $amount | trimAll "\"") }}
{{- end }}
{{- $_ := set $resources $part $texts }}
{{- end }}
- {{ printf "--agent-resources=%s" (toJson $resources) | quote }}
{{- end }}
{{- range .tolerations }}
{{- $value := ternary "" (printf "=%s" (.value | default "")) (eq (.operator | default "Equal") "Exists") }}
- {{ printf "--agent-toleration=%s%s%s" (.key | default "*") $value (empty .effect | ternary "" (printf ":%v" .effect)) | quote }}
{{- end }}
{{- if not (kindIs "string" (.runAsUser | default "auto")) }}
- --agent-run-as-user={{ int64 .runAsUser }}
{{- else if or (eq (toString .runAsUser) "none") ($.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
- --agent-run-as-user=none
{{- end }}
{{- range .supplementalGroups }}
- --agent-supplemental-group={{ int64 . }}
{{- end }}
{{- if not .networkPolicy }}
- --no-agent-network-policy
{{- end }}
{{- end }}
{{- if not .Values.dra.enabled }}
- --no-dra
{{- end }}
{{- end -}}
