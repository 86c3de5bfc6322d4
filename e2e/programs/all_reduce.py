"""Adds up every rank's number over gloo, and prints the sum as a metric. With an argument, the last rank fails."""

import json
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
if len(sys.argv) > 1 and dist.get_rank() == dist.get_world_size() - 1:
    raise ValueError(sys.argv[1])
total = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
if dist.get_rank() == 0:
    print(json.dumps({"metrics": {"sum": total.item()}}))
dist.destroy_process_group()
