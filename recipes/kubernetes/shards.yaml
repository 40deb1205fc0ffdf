# Four shards as an Indexed Job. Set the image, the URL and the load, then:
#
#     export START=$(($(date +%s) + 120))
#     envsubst '$START' < shards.yaml | kubectl apply -f -
#     kubectl wait --for=condition=complete --timeout=30m job/perfkit-$START
#     envsubst '$START' < merge.yaml | kubectl apply -f -
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: perfkit-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: perfkit-$START
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A shard that is tried again has missed the start.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
      containers:
        - name: shard
          image: perfkit
          # A failed pod would end the others, so the verdict is left to the merge. Exit code 2 is
          # a mistake in the arguments.
          command: [sh, -c, 'perfkit run "$@"; test $? -ne 2', sh]
          args:
            - http://shop/checkout
            - --rate=40000/s
            - --duration=5m
            - --threshold=p99<150ms
            - --shard=kubernetes/4
            - --start-at=$START
            - --out=/runs/$START/shards/{shard}
          # No CPU limit: throttling would show as the generator's lag.
          resources:
            requests: { cpu: "2", memory: 512Mi }
          volumeMounts:
            - { name: runs, mountPath: /runs }
      volumes:
        - name: runs
          persistentVolumeClaim: { claimName: perfkit-runs }
