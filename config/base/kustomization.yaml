# Generated from charts/gpu-assay by `make generate`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - benchmarkreports.yaml
  - benchmarkruns.yaml
  - benchmarkschedules.yaml
  - dashboards.yaml
  - deployment.yaml
  - leader-election.yaml
  - namespace.yaml
  - node-verdicts-rbac.yaml
  - noderelease-policy.yaml
  - nodereleases.yaml
  - nodeverdicts.yaml
  - operator-policies.yaml
  - operator-rbac.yaml
  - priorityclass.yaml
  - scraper.yaml
  - service.yaml
  - tenantslos.yaml
  - user-rbac.yaml
configurations:
  - image-fields.yaml
