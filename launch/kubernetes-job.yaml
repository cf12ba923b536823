# Independent workers as an indexed Job, for Kubernetes 1.33 or later.
#
#   kubectl apply -f launch/kubernetes-job.yaml
#
# It needs an image with cgjax[cuda] installed, and a ReadWriteMany claim named cgjax-runs. For a bucket,
# install cgjax[cuda,gcs], and set --out to gs://BUCKET/e5. The caches stay on the claim. Without a claim, replace
# `persistentVolumeClaim` below with `emptyDir: {}`: each pod then downloads and compiles for itself.
apiVersion: batch/v1
kind: Job
metadata:
  name: cgjax-e5
spec:
  completionMode: Indexed
  # The number of shards. Change it here and in --shard below.
  completions: 8
  # Any number up to that: the workers never wait for each other.
  parallelism: 8
  backoffLimitPerIndex: 3
  # A replacement starts once the old pod has saved its checkpoint and gone.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # A preemption or an eviction does not count as a failure. The next pod resumes.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # Bad input would be as bad the next time.
      - action: FailJob
        onExitCodes:
          containerName: cgjax
          operator: In
          values: [2]
  template:
    spec:
      restartPolicy: Never
      # A container's first process would ignore SIGTERM until it has started to train.
      shareProcessNamespace: true
      # The time between SIGTERM and SIGKILL, in which the checkpoint is saved.
      terminationGracePeriodSeconds: 300
      containers:
        - name: cgjax
          image: REGISTRY/cgjax:TAG
          command: [python, -u, -m, cgjax.launch]
          args: [--grid, e5, --out, /shared/runs/e5, --shard, "$(SHARD)/8"]
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # Data, models and compiled programs then outlive the pod. Both must be folders, and not gs://.
            - name: CGJAX_CACHE
              value: /shared/cache
            - name: HF_HOME
              value: /shared/huggingface
          resources:
            requests:
              cpu: "4"
              memory: 32Gi
            limits:
              # A launch plans for this limit. Without one, it would plan for the whole node's memory.
              memory: 32Gi
              nvidia.com/gpu: "1"
          volumeMounts:
            - name: shared
              mountPath: /shared
            - name: shm
              mountPath: /dev/shm
      volumes:
        - name: shared
          persistentVolumeClaim:
            claimName: cgjax-runs
        # GPUs that share a run talk through NCCL, for which a container's 64 MB of /dev/shm is too little.
        - name: shm
          emptyDir:
            medium: Memory
