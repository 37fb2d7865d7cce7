{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: swab
  namespace: {{ include "swab.namespace" . }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: swab}
  podMetricsEndpoints:
    - port: metrics
      relabelings: [{action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
{{- if .Values.openshift }}
{{- $rules := fromYamlArray `[{apiGroups: [""], resources: [pods], verbs: [get, list, watch]}]` }}
{{- include "swab.grant" (dict "root" . "name" "swab-monitoring" "namespace" (include "swab.namespaceName" .) "rules" $rules "account" "prometheus-k8s" "accountNamespace" "openshift-monitoring") }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: swab
  namespace: {{ include "swab.namespace" . }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{- .Files.Get "alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: swab-dashboard
  namespace: {{ include "swab.namespace" . }}
  labels: {grafana_dashboard: "1"}
data: {{- (.Files.Glob "dashboard.json").AsConfig | nindent 2 }}
{{- end }}
