# Lowers sysctls on every node, for all that runs there. Deleting this does not raise them again.
# Apply it only if `sidelight doctor` names one of them.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sidelight-sysctl
  namespace: sidelight
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sidelight-sysctl}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidelight-sysctl}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: lower
          image: docker.io/library/busybox:1.37
          env:
            # An empty value changes nothing, and nor does one above what the node has.
            # 2 opens perf and BPF to a container with PERFMON, on Debian's and Ubuntu's kernels.
            - {name: PERF_EVENT_PARANOID, value: "2"}
            # 0 lets a sidecar or a debug container read a job of its own user.
            - {name: PTRACE_SCOPE, value: ""}
          command:
            - sh
            - -ec
            - |
              lower() {
                [ -n "$2" ] && [ -e "/kernel/$1" ] || return 0
                before=$(cat "/kernel/$1")
                [ "$before" -le "$2" ] || echo "$2" >"/kernel/$1"
                echo "$1 was $before, and is $(cat "/kernel/$1")"
              }
              lower perf_event_paranoid "$PERF_EVENT_PARANOID"
              lower yama/ptrace_scope "$PTRACE_SCOPE"
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Yama asks for this of whoever changes it.
            capabilities: {drop: [ALL], add: [SYS_PTRACE]}
          volumeMounts:
            - {name: kernel, mountPath: /kernel}
      containers:
        # A DaemonSet's pod must keep running. This part has no privilege, and no mount.
        - name: rest
          image: docker.io/library/busybox:1.37
          command: [sleep, "2147483647"]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: kernel
          hostPath: {path: /proc/sys/kernel, type: Directory}
