# Generated from charts/gpu-assay by `make generate`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-assay-network-policies-of-runs-only
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["networking.k8s.io"]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [networkpolicies]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:gpu-assay:gpu-assay'
  validations:
    - expression: "'gpuassay.dev/run-uid' in object.spec.?podSelector.?matchLabels.orValue({})"
      message: the operator may only guard the pods of a run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-assay-roster-only
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:gpu-assay:gpu-assay'
  validations:
    - expression: "'gpuassay.dev/run-uid' in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels == oldObject.metadata.?labels && object.spec == oldObject.spec"
      message: the operator may only annotate the pods of a run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-assay-network-policies-of-runs-only
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: gpu-assay-network-policies-of-runs-only
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-assay-roster-only
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: gpu-assay-roster-only
  validationActions: [Deny]
