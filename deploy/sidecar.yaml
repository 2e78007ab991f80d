# A job with `sidelight watch` beside it, which outlives an OOM kill of the job and explains it.
# It passes Pod Security's restricted level, and needs Kubernetes 1.29 or later.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: profiles
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shop
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      shareProcessNamespace: true
      # Set for the whole pod: with the job's user and group, the sidecar needs no capability.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: sidelight
          image: registry.example/sidelight:1
          # This makes it a sidecar: it starts first, and the pod does not wait for its end.
          restartPolicy: Always
          # It takes the first Python or Java. Add --match if that is not the job.
          args: [watch, --wait, --max-size, 100M, --output, /profiles/%h-%t]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
            - {name: sidelight-tmp, mountPath: /tmp}
      containers:
        - name: job
          image: registry.example/shop:1 # Yours, unchanged.
          resources:
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        # An emptyDir would be emptied when the job ends.
        - name: profiles
          persistentVolumeClaim: {claimName: profiles}
        - name: sidelight-tmp
          emptyDir: {}
