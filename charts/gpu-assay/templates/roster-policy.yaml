{{- /* RBAC cannot limit a patch to some pods or some fields. */ -}}
{{- $name := printf "%s-roster-only" (include "gpu-assay.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "gpu-assay.name" . }}'
  validations:
    - expression: >-
        'gpuassay.dev/run-uid' in oldObject.metadata.?labels.orValue({})
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.spec == oldObject.spec
      message: the operator may only annotate the pods of a run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
