# Profiles every Python and Java process on every node, and pushes to Pyroscope. First:
#
#   kubectl apply -f deploy/namespace.yaml
#   kubectl -n sidelight create secret generic sidelight \
#       --from-literal=listen-token="$(openssl rand -hex 32)"
#
# If the server asks for credentials, add push-user and push-password, or push-token, to that Secret.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sidelight-agent
  namespace: sidelight
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sidelight-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidelight-agent}
    spec:
      hostPID: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      # Labels come from /proc, so it needs neither the API server nor the runtime's socket.
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: registry.example/sidelight:1
          args:
            - agent
            - --all
            - --label=host=$(NODE_NAME)
            # Yours. Remove this line if Parca or Alloy scrapes the agent instead.
            - --push=https://pyroscope.example
            # On an IPv6 cluster, "--listen=[::]:6060". All but /healthz takes the token.
            - --listen=0.0.0.0:6060
            - --listen-token-file=/secrets/listen-token
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: SIDELIGHT_PUSH_USER
              valueFrom: {secretKeyRef: {name: sidelight, key: push-user, optional: true}}
            - name: SIDELIGHT_PUSH_PASSWORD
              valueFrom: {secretKeyRef: {name: sidelight, key: push-password, optional: true}}
            - name: SIDELIGHT_PUSH_TOKEN
              valueFrom: {secretKeyRef: {name: sidelight, key: push-token, optional: true}}
          ports:
            - {name: http, containerPort: 6060}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 20m, memory: 96Mi}
            # A throttled sampler loses samples, so the CPU limit is far above the request.
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            # Runtimes give the listed capabilities only to root.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's profile forbids reading a process that has another, or none.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE # Other users' memory, where the stacks are.
                - DAC_READ_SEARCH # Files that only they may read, such as an interpreter.
                - BPF # These two allow the cheapest engine, and Java frames without a stop.
                - PERFMON
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret:
            secretName: sidelight
            items: [{key: listen-token, path: listen-token}]
