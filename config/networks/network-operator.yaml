# Chart values for NVIDIA's Network Operator, and for AKS and CoreWeave, which offer RDMA in the same way.
# Not run on real hardware. Take the resource's name from kubectl describe node.
networks:
  # With the shared device plugin, one unit gives the pod every InfiniBand card. It passes `restricted`, and needs
  # LimitMEMLOCK=infinity on the container runtime.
  infiniband:
    transport: IB
    resources: {rdma/rdma_shared_device_a: 1}
  # With SR-IOV, the pod asks for a virtual function and an interface for each card.
  roce:
    transport: IB
    resources: {nvidia.com/sriov_resource: 2}
    annotations: {k8s.v1.cni.cncf.io/networks: "sriov-network,sriov-network"}
