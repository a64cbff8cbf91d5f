#!/bin/sh
# sbatch configs/slurm.sbatch
#
# polaunch takes its hosts and slots from the allocation, and starts one agent on
# each node through srun. Do not put srun in front of it.
#SBATCH --job-name=polaunch
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=2
#SBATCH --time=30
# A minute before the time is up, SIGUSR1 makes the trainer save a checkpoint.
#SBATCH --signal=B:USR1@60

# exec makes polaunch the process that Slurm signals. A requeued job keeps its id,
# so --resume goes on from that checkpoint.
exec polaunch train --out "runs/slurm-$SLURM_JOB_ID" --resume
