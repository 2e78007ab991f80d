# For agent.yaml and sysctl.yaml. At a stricter level a DaemonSet is stored, and its pods refused.
apiVersion: v1
kind: Namespace
metadata:
  name: sidelight
  labels:
    pod-security.kubernetes.io/enforce: privileged
