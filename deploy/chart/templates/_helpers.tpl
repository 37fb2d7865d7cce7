{{/* Names are fixed, since a cluster has room for one swab. The first label also exempts a pod from CNI repair. */}}
{{- define "swab.labels" -}}
{app.kubernetes.io/name: swab, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* A pod's labels, from a component's name and values. The user's cannot replace those that select it. */}}
{{- define "swab.podLabels" -}}
{{ merge (dict "app.kubernetes.io/name" "swab" "app.kubernetes.io/component" (first .)) ((last .).podLabels | default dict) | toJson }}
{{- end }}

{{/* Is not empty if this release owns an object, from the top context and what lookup gave. */}}
{{- define "swab.owns" -}}
{{- $notes := ((last .).metadata).annotations | default dict }}
{{- with (first .).Release }}
{{- if and (eq (get $notes "meta.helm.sh/release-name") .Name) (eq (get $notes "meta.helm.sh/release-namespace") .Namespace) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Chart 0.1.0 used swab-system whatever the release's namespace was, and an upgrade must not move it. The answer is kept, to ask once. */}}
{{- define "swab.namespaceName" -}}
{{- if not (or .Values.namespace.name .Values.namespace.derived) }}
{{- $name := ternary "swab-system" .Release.Namespace (eq .Release.Namespace "default") }}
{{- range list "swab-agent" "swab-controller" }}
{{- if and $.Release.IsUpgrade (include "swab.owns" (list $ (lookup "v1" "ServiceAccount" "swab-system" .))) }}{{ $name = "swab-system" }}{{ end }}
{{- end }}
{{- $_ := set .Values.namespace "derived" $name }}
{{- end }}
{{- .Values.namespace.name | default .Values.namespace.derived }}
{{- end }}

{{- define "swab.namespace" -}}
{{ include "swab.namespaceName" . | quote }}
{{- end }}

{{/* Is not empty if the chart manages its namespace. Helm 3 fails if it and --create-namespace both create one. */}}
{{- define "swab.managesNamespace" -}}
{{- if .Values.namespace.create }}
{{- $name := include "swab.namespaceName" . }}
{{- with lookup "v1" "Namespace" "" $name }}
{{- include "swab.owns" (list $ .) }}
{{- else }}
{{- /* helm template sees no cluster. It still renders what chart 0.1.0 did, or a tool that prunes would delete the namespace. */}}
{{- if or (ne $name .Release.Namespace) (and (or .Values.namespace.name (eq $name "swab-system")) (not (lookup "v1" "Namespace" "" "kube-system"))) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "swab.image" -}}
{{- $image := .Values.image }}
{{- if kindIs "map" $image }}
{{- $tag := $image.tag | default (ternary .Chart.AppVersion "" (empty $image.digest)) }}
{{- $image = and $image.repository (list (list $image.repository $tag | compact | join ":") $image.digest | compact | join "@") }}
{{- end -}}
image: {{ required "set image to the one that \"make image\" built, as REGISTRY/swab:TAG, or set image.repository" $image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{/* A ServiceAccount, from the top context, its name and a component's values. */}}
{{- define "swab.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ index . 1 }}
  namespace: {{ include "swab.namespace" (first .) }}
  {{- with ((last .).serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Some clusters, such as GKE's, admit critical pods outside kube-system only under a quota that names them. */}}
{{- define "swab.criticalQuota" -}}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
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

{{/* A container's context, from its defaults and a component's values. Unlike merge, this lets false replace true. */}}
{{- define "swab.securityContext" -}}
{{- $context := first . }}
{{- range $name, $value := (last .).securityContext }}{{ $_ := set $context $name $value }}{{ end }}
{{- with (last .).seLinuxOptions }}{{ $_ := set $context "seLinuxOptions" . }}{{ end -}}
securityContext: {{ toJson $context }}
{{- end }}

{{/* The controller's context, under the restricted profile. OpenShift picks the user itself. */}}
{{- define "swab.restricted" -}}
{{- $context := fromYaml "{runAsNonRoot: true, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}" }}
{{- if not .Values.openshift }}{{ $context = merge $context (dict "runAsUser" 65532 "runAsGroup" 65532) }}{{ end }}
{{- include "swab.securityContext" (list $context .Values.controller) }}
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
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ .accountNamespace | default (include "swab.namespaceName" .root) | quote }}}]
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
