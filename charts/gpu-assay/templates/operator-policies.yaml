{{- /* RBAC cannot limit a right to some pods or some fields. */ -}}
{{- $roster := dict "group" "" "operation" "UPDATE" "resource" "pods" "message" "annotate the pods of a run" -}}
{{- $_ := set $roster "all" (list
  "'gpuassay.dev/run-uid' in oldObject.metadata.?labels.orValue({})"
  "object.metadata.?labels == oldObject.metadata.?labels"
  "object.spec == oldObject.spec") -}}
{{- $network := dict "group" "networking.k8s.io" "operation" "CREATE" "resource" "networkpolicies" "message" "guard the pods of a run" -}}
{{- $_ := set $network "all" (list "'gpuassay.dev/run-uid' in object.spec.?podSelector.?matchLabels.orValue({})") -}}
{{- range $suffix, $policy := dict "roster-only" $roster "network-policies-of-runs-only" $network }}
{{- $name := printf "%s-%s" (include "gpu-assay.name" $) $suffix }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpu-assay.labels" $ | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ $policy.group | quote }}]
        apiVersions: [v1]
        operations: [{{ $policy.operation }}]
        resources: [{{ $policy.resource }}]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "gpu-assay.name" $ }}'
  validations:
    - expression: {{ join " && " $policy.all | quote }}
      message: the operator may only {{ $policy.message }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpu-assay.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
