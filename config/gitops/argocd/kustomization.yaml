# Teaches Argo CD the health of every gpu-assay kind. List this folder under `components` where you install Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.gpuassay.dev_BenchmarkRun=conditions.lua
      - resource.customizations.health.gpuassay.dev_BenchmarkSchedule=conditions.lua
      - resource.customizations.health.gpuassay.dev_NodeRelease=conditions.lua
      - resource.customizations.health.gpuassay.dev_TenantSLO=conditions.lua
      - resource.customizations.health.gpuassay.dev_BenchmarkReport=outcome.lua
      - resource.customizations.health.gpuassay.dev_NodeVerdict=outcome.lua
