# Chart values for the RDMA cluster network of Oracle's OKE. Not run on real hardware.
# Runs need a trusted namespace that allows privileged pods.
networks:
  rdma:
    transport: IB
    # Add the NCCL_IB_ variables that Oracle gives for your shape.
    env: {NCCL_IB_GID_INDEX: "3"}
    privileges:
      hostNetwork: true
      hostPaths: {/dev/infiniband: /dev/infiniband}
      capabilities: [IPC_LOCK]
      runAsRoot: true
      privileged: true
