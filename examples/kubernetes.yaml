# Trains on two nodes of a Kubernetes cluster that has Kubeflow's training operator, and goes on when a pod or its
# machine is lost. The image needs only Millrace, as from `make deb`, and NVIDIA's libraries.
#
#   kubectl create configmap flowers-run --from-file=run.toml
#   kubectl create secret generic flowers-key --from-literal=key=$(openssl rand -hex 32)
#   kubectl create secret generic flowers-aws --from-env-file=aws.env   # AWS_ACCESS_KEY_ID=... and so on
#   kubectl apply -f kubernetes.yaml
#
# The operator tells each pod the number of nodes, its own, and the coordinator. Each `launch` starts a rank for
# every GPU that its pod has.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: flowers
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template: &pod
        spec:
          # Time for a last checkpoint and its upload, each of which may take run.grace_seconds.
          terminationGracePeriodSeconds: 300
          containers:
            - name: pytorch # the operator wants this name
              image: registry.example.com/millrace:0.1.0
              command:
                - launch
                - /run-file/run.toml
                - --key=/key/key
                - --set=run.dir=/scratch/run
                - --set=data.train=s3://my-bucket/flowers/train-*.tar
                - --set=data.val=s3://my-bucket/flowers/val-*.tar
                - --set=checkpoint.mirror=s3://my-bucket/runs/flowers
              env:
                - {name: MILLRACE_DATA_CACHE, value: /scratch/cache}
              envFrom:
                - secretRef: {name: flowers-aws}
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: run-file, mountPath: /run-file}
                - {name: key, mountPath: /key}
                - {name: scratch, mountPath: /scratch}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - {name: run-file, configMap: {name: flowers-run}}
            - {name: key, secret: {secretName: flowers-key, defaultMode: 0400}}
            - {name: scratch, emptyDir: {}}
            - {name: shm, emptyDir: {medium: Memory}} # for NCCL
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template: *pod
