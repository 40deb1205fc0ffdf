#!/usr/bin/env bash
# One shard for each Slurm task, then the merge, whose exit code is the job's. The arguments are
# those of `perfkit run`, and every node must see perfkit and the working directory.
#
#     sbatch recipes/slurm.sh http://shop.internal/checkout --rate 40000/s --duration 5m
#
#SBATCH --job-name=perfkit
#SBATCH --ntasks=4
#SBATCH --time=30
set -euo pipefail

out=perf-$SLURM_JOB_ID
# Time for every task to start and to connect its subscribers.
start=$(($(date +%s) + ${LEAD_SECONDS:-30}))

# A shard's own verdict covers only its share, and one that ends early must not end the others.
srun --kill-on-bad-exit=0 --wait=0 --output="$out-shard-%t.log" \
    perfkit run "$@" --shard slurm --start-at "$start" --out "$out/shards/{shard}" || true

perfkit merge "$out"/shards/* --out "$out/merged"
