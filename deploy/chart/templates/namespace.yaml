{{- if include "swab.managesNamespace" . }}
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
    argocd.argoproj.io/sync-options: Prune=false
    {{- if .Values.openshift }}
    openshift.io/node-selector: ""
    {{- end }}
{{- end }}
{{- if hasPrefix "system-" .Values.agent.priorityClassName | or (hasPrefix "system-" .Values.controller.priorityClassName) }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: swab-critical-pods
  namespace: {{ include "swab.namespace" . }}
{{ include "swab.criticalQuota" . }}
{{- end }}
