{{- /* A node's history says who released it, so nobody may ask in another's name. */ -}}
{{- $name := printf "%s-noderelease-requester" (include "gpu-assay.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [gpuassay.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [nodereleases]
  validations:
    - expression: object.spec.requestedBy == request.userInfo.username
      messageExpression: "'spec.requestedBy must be your own user name, ' + request.userInfo.username"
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
