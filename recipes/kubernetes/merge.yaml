# Merges the shards of shards.yaml. The Job succeeds only if the whole load passed.
apiVersion: batch/v1
kind: Job
metadata:
  name: perfkit-merge-$START
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
      containers:
        - name: merge
          image: perfkit
          command: [sh, -c, "perfkit merge /runs/$START/shards/* --out /runs/$START/merged"]
          volumeMounts:
            - { name: runs, mountPath: /runs }
      volumes:
        - name: runs
          persistentVolumeClaim: { claimName: perfkit-runs }
