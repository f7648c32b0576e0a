#!/bin/bash
# Runs a program on four nodes, and goes on if two are lost. Submit it from a folder
# that the nodes share, with copse on the PATH:
#
#	sbatch train.sbatch ./train -epochs 10
#
#SBATCH --job-name=train
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=1:00:00
# Keep the allocation when a node fails.
#SBATCH --no-kill
set -euo pipefail

# Slurm starts one copse run on each node, which starts a task for each CPU.
tasks=$SLURM_CPUS_PER_TASK
min=$(((SLURM_JOB_NUM_NODES * tasks + 1) / 2))

# The secret goes by the environment, since any user can read arguments.
COPSE_SECRET=$(copse secret)
export COPSE_SECRET

# Whatever the site's defaults, Slurm must not end the survivors when a node fails,
# when a copy exits badly, or some time after the first one exits.
survive=(--no-kill --kill-on-bad-exit=0 --wait=0)

# srun fails if any node was lost, even when the job has succeeded. The survivors
# exit with the job's status, so they leave word of it.
succeeded=$PWD/.copse-$SLURM_JOB_ID-succeeded
trap 'rm -f "$succeeded"' EXIT

# shellcheck disable=SC2016 # the inner shell expands these
srun "${survive[@]}" --export=ALL --cpus-per-task="$tasks" sh -c '"$@" && touch "$0"' "$succeeded" \
	copse run -n "$tasks" --min "$min" --restarts 3 "$@" || [[ -e $succeeded ]]
