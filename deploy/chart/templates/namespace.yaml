{{- if .Values.namespace.create }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "swab.namespace" . }}
  labels:
    {{- range list "enforce" "audit" "warn" }}
    pod-security.kubernetes.io/{{ . }}: {{ ternary "privileged" "restricted" $.Values.agent.enabled }}
    {{- end }}
    {{- if .Values.openshift }}
    openshift.io/cluster-monitoring: "true"
    security.openshift.io/scc.podSecurityLabelSync: "false"
    {{- end }}
  annotations:
    # It may hold things of yours, such as a pull secret.
    helm.sh/resource-policy: keep
    {{- if .Values.openshift }}
    openshift.io/node-selector: ""
    {{- end }}
{{- end }}
{{- if hasPrefix "system-" .Values.agent.priorityClassName | or (hasPrefix "system-" .Values.controller.priorityClassName) }}
---
# Some clusters admit critical pods outside kube-system only under a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: swab-critical-pods
  namespace: {{ include "swab.namespace" . }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
{{- end }}
