#!/bin/bash
# Starts the same launch on every host of a Cloud TPU pod slice. Run it from a checkout, with gcloud signed in.
#
#   TPU=my-slice ZONE=us-west4-a launch/tpu-pod.sh --grid e5 --out gs://my-bucket/e5
#
# The arguments go to `cgjax launch`. The hosts share no disk, so --out must be a bucket that their service
# account can write to, and a grid of your own must be copied to each of them first, with its data.
# The slice must exist. Its usual image has Python 3.10, so uv fetches a newer one. For a spot slice:
#
#   gcloud compute tpus queued-resources create my-slice --node-id=my-slice --zone=us-west4-a \
#       --accelerator-type=v5litepod-16 --runtime-version=v2-alpha-tpuv5-lite --spot
#
# If one host dies, JAX ends the others: run this again, and it resumes.
# A preempted slice cannot be restarted. Create a new one, of any size, and run this again: it resumes.
set -euo pipefail

: "${TPU:?Set TPU to the name of the slice}" "${ZONE:?Set ZONE to its zone}"
python="${TPU_PYTHON:-3.12}"
hosts=(--zone="$ZONE" --worker=all)

wheels=$(mktemp -d)
trap 'rm -r "$wheels"' EXIT
"${PYTHON:-python3}" -m pip wheel --quiet --no-deps --wheel-dir "$wheels" "$(dirname "$0")/.."
wheel=$(basename "$wheels"/cgjax-*.whl)
gcloud compute tpus tpu-vm scp "$wheels/$wheel" "$TPU:" "${hosts[@]}"
install="python3 -m pip install --quiet --user uv"
install+=" && python3 -m uv venv --quiet --clear --python $(printf '%q' "$python") cgjax-env"
install+=" && python3 -m uv pip install --quiet --python cgjax-env './${wheel}[tpu,gcs]'"
gcloud compute tpus tpu-vm ssh "$TPU" "${hosts[@]}" --command="$install"

# The launch outlives the connection. JAX finds the other hosts through the slice's metadata.
arguments=$(printf '%q ' "$@")
gcloud compute tpus tpu-vm ssh "$TPU" "${hosts[@]}" \
    --command="nohup cgjax-env/bin/python -u -m cgjax.launch $arguments --distributed >>cgjax.log 2>&1 </dev/null &"

echo "Started. Each host logs to ~/cgjax.log, and \`cgjax status\` on the bucket shows the progress."
