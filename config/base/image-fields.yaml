# Generated from charts/gpu-assay by `make generate`.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
