# Chart values for EFA on Amazon EKS, here for p5.48xlarge. Not run on real hardware.
# The image must hold libfabric and aws-ofi-nccl. The agent's own has neither, so use a command, or build on the agent's.
networks:
  efa:
    transport: Libfabric
    resources: {vpc.amazonaws.com/efa: 32, hugepages-2Mi: 5120Mi}
    # Without it, libfabric may take TCP under the same name.
    env: {FI_PROVIDER: efa}
