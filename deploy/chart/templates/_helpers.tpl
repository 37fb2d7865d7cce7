{{/* Names are fixed, since a cluster has room for one swab. The first label also exempts a pod from CNI repair. */}}
{{- define "swab.labels" -}}
{app.kubernetes.io/name: swab, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{- define "swab.namespace" -}}
{{ .Values.namespace.name | quote }}
{{- end }}

{{- define "swab.image" -}}
image: {{ required "set image to the one that \"make image\" built, as REGISTRY/swab:TAG" .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{/* One variable, from its name and value. Empty ones are left out, and the kubelet must expand nothing. */}}
{{- define "swab.variable" }}
{{- $value := last . }}
{{- /* After "helm upgrade --reuse-values", a value that is newer than the installed release is nil. */}}
{{- if kindIs "invalid" $value }}{{ $value = "" }}{{ end }}
{{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
{{- if kindIs "float64" $value }}{{ $value = int64 $value }}{{ end }}
{{- with toString $value }}
            - {name: SWAB_{{ first $ }}, value: {{ replace "$" "$$" . | quote }}}
{{- end }}
{{- end }}

{{/* Where a pod runs and how it pulls, from the top context and a component's values. */}}
{{- define "swab.placement" -}}
{{- $fields := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- $fields = set $fields "imagePullSecrets" (first .).Values.imagePullSecrets }}
{{- range $name, $value := $fields }}{{ if not $value }}{{ $fields = unset $fields $name }}{{ end }}{{ end }}
{{- /* A Service named swab would otherwise set SWAB_ variables. */}}
{{- set $fields "enableServiceLinks" false | toYaml }}
{{- end }}

{{/* A container's context under the restricted profile. OpenShift picks the user itself. */}}
{{- define "swab.restricted" -}}
securityContext:
  runAsNonRoot: true
  {{- if not .Values.openshift }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Grants rules to an account: in a namespace, or with none everywhere.
It takes root, name, account and rules, and perhaps namespace, accountNamespace and annotations. */}}
{{- define "swab.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := pick . "name" "namespace" "annotations" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ .accountNamespace | default .root.Values.namespace.name | quote }}}]
{{- end }}

{{- define "swab.cniRepair" -}}
{{ .Values.agent.cniRepair.mode | default "off" }}
{{- end }}

{{- define "swab.hasController" -}}
{{ with .Values.controller }}{{ if or .garbageCollector.enabled .podGC.enabled .drain.marks }}true{{ end }}{{ end }}
{{- end }}

{{- define "swab.hasWebhook" -}}
{{ with .Values.controller.drain }}{{ if (.webhook).enabled }}{{ required "controller.drain.webhook needs controller.drain.marks" (first .marks) }}{{ end }}{{ end }}
{{- end }}
