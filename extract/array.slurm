#!/usr/bin/env bash
# sbatch array.slurm model.onnx videos/ features/
# To redo some tasks, keep the count: sbatch --array=3,7 array.slurm ...
#SBATCH --job-name=hico-extract
#SBATCH --array=0-15
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Not Slurm's own count of tasks, which shrinks when only some are submitted again.
shards=${SHARDS:-16}

exec hico-extract --model "$1" --videos "$2" -o "${3%/}/" --shard "$SLURM_ARRAY_TASK_ID/$shards"
