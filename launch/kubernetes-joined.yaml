# Joined hosts as an indexed Job, with all that `--distributed` needs to find them.
#
#   kubectl apply -f launch/kubernetes-joined.yaml
#
# It needs an image with cgjax[cuda,k8s] installed, and a ReadWriteMany claim named cgjax-runs. All the pods must run
# at once, and start within 30 minutes of each other. Where they may be preempted, kubernetes-job.yaml is the
# better choice.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cgjax
---
# Each pod reads its own record and its Job's, to learn the number of hosts and the name of the first.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cgjax
rules:
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cgjax
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cgjax
subjects:
  - kind: ServiceAccount
    name: cgjax
---
# This gives each pod a name by which the others can reach it.
apiVersion: v1
kind: Service
metadata:
  name: cgjax-hosts
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: cgjax-e5
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cgjax-e5
spec:
  completionMode: Indexed
  # The number of hosts. Change both.
  completions: 4
  parallelism: 4
  # The other hosts take a failed one's work. To resume after the Job has ended, delete it and apply this again.
  backoffLimitPerIndex: 0
  template:
    spec:
      serviceAccountName: cgjax
      subdomain: cgjax-hosts
      restartPolicy: Never
      # A container's first process would ignore SIGTERM until it has started to train.
      shareProcessNamespace: true
      # The time between SIGTERM and SIGKILL, in which the checkpoint is saved.
      terminationGracePeriodSeconds: 300
      containers:
        - name: cgjax
          image: REGISTRY/cgjax:TAG
          command: [python, -u, -m, cgjax.launch]
          args: [--grid, e5, --out, /shared/runs/e5, --distributed]
          env:
            # Data, models and compiled programs then outlive the pod. Both must be folders, and not gs://.
            - name: CGJAX_CACHE
              value: /shared/cache
            - name: HF_HOME
              value: /shared/huggingface
          resources:
            requests:
              cpu: "32"
              memory: 256Gi
            limits:
              # A launch plans for this limit. Without one, it would plan for the whole node's memory.
              memory: 256Gi
              nvidia.com/gpu: "8"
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
