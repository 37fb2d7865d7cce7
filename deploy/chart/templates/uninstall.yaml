{{- /* A drain's taint would outlive the controller that lifts it. This runs once that can set none any more. */}}
{{- if and .Values.controller.drain.marks (not .Values.controller.dryRun) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: swab-uninstall
  namespace: {{ include "swab.namespace" . }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{- $rules := fromYamlArray `[{apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}]` }}
{{- include "swab.grant" (dict "root" . "name" "swab-uninstall" "account" "swab-uninstall" "rules" $rules "annotations" $hook) }}
{{- if hasPrefix "system-" .Values.controller.priorityClassName }}
---
# The release's own quota has gone by now.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: swab-uninstall
  namespace: {{ include "swab.namespace" . }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{ include "swab.criticalQuota" . }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: swab-uninstall
  namespace: {{ include "swab.namespace" . }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{ include "swab.podLabels" (list "uninstall" .Values.controller) }}
    spec:
      serviceAccountName: swab-uninstall
      restartPolicy: Never
      {{- /* Every node may be drained by now. */}}
      {{- $tolerations := fromYamlArray `[{key: swab.dev/draining, operator: Exists}, {key: node.kubernetes.io/unschedulable, operator: Exists}]` }}
      {{- $placement := merge (dict "tolerations" (concat $tolerations .Values.controller.tolerations)) .Values.controller }}
      {{- include "swab.placement" (list . $placement) | nindent 6 }}
      containers:
        - name: undrain
          {{- include "swab.image" . | nindent 10 }}
          args: [undrain, --all-taints]
          {{- with .Values.controller.env }}
          env: {{ toJson . }}
          {{- end }}
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- include "swab.restricted" . | nindent 10 }}
{{- end }}
