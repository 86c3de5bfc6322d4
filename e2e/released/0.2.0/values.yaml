agent:
  resources: {requests: {cpu: 4}, limits: {memory: 16Gi}}
  tolerations: [{key: example.com/gpu, operator: Exists}]
  runAsUser: 1000
  supplementalGroups: [44]
  networkPolicy: false
dra: {enabled: false}
networks:
  infiniband: {transport: IB, resources: {rdma/ib: 1}}
  roce:
    transport: IB
    resources: {nvidia.com/sriov_resource: 2}
    annotations: {k8s.v1.cni.cncf.io/networks: "sriov-network,sriov-network"}
slo:
  maxRuleKiBPerNamespace: 1024
  sharedSources: [{name: ingress, tenantLabel: exported_namespace, labels: {namespace: ingress-nginx}}]
  maintenanceWindows: [{start: "2027-01-09T02:00:00Z", end: "2027-01-09T04:00:00Z", namespaces: [team-a]}]
  gpuDeviceClasses: [gpu.nvidia.com]
  amdExporter: {job: amd, honorLabels: false, namespace: kube-amd-gpu}
  prometheus: {url: "https://prometheus.example.com", serviceAccountToken: true}
nodeActions:
  enabled: true
  taint: true
  deviceTaints: false
  taintKey: example.com/verdict
  removeTaints: [example.com/unaccepted]
  condition: true
metrics: {secure: false}
env: [{name: NO_PROXY, value: example.com}]
