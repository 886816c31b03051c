#!/usr/bin/env bash
# Run a study on a Slurm allocation, with one Ray node on each machine. From an environment that has simest:
#
#   sbatch --nodes=4 --time=2:00:00 scripts/slurm.sh study.yaml out=/shared/results
#
# The arguments are those of `simest run`. A job that is preempted or runs out of time resumes when submitted again.
#SBATCH --job-name=simest
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --no-kill
set -euo pipefail

# The token reaches the other nodes in the environment, where other users cannot read it.
RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex(32))")
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
# On each node's own disk: a short path for Ray's sockets, and machine code compiled for that node's CPU.
scratch=$(mktemp -d /tmp/simest.XXXXXX)
export RAY_TMPDIR=$scratch SIMEST_CACHE=${SIMEST_CACHE:-$scratch/cache}

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=${nodes[0]} # where this script runs
port=$((20000 + SLURM_JOB_ID % 10000))
steps=()
finish() {
    kill "${steps[@]}" 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT

# Without this file in its home, Ray's head asks three clouds' metadata services where it runs.
echo "{}" >"$scratch/ray_bootstrap_config.yaml"
env PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" HOME="$scratch" \
    ray start --head --port="$port" --num-cpus="$SLURM_CPUS_ON_NODE" --include-dashboard=false --block &
steps+=($!)
for _ in {1..60}; do
    ray health-check --address="$head:$port" 2>/dev/null && break
    sleep 2
done

for node in "${nodes[@]:1}"; do
    # shellcheck disable=SC2016 # each node fills in its own count of CPUs
    srun --nodes=1 --ntasks=1 --nodelist="$node" --whole --export=ALL \
        bash -c 'exec ray start --address="$0" --num-cpus="$SLURM_CPUS_ON_NODE" --block' "$head:$port" &
    steps+=($!)
done

simest run "$@" address="$head:$port"
