{{- $controller := .Values.controller }}
{{- if include "swab.hasController" . }}
{{- $rules := "" }}
{{- $webhook := include "swab.hasWebhook" . }}
{{- $annotations := deepCopy (default dict $controller.podAnnotations) }}
{{- if $webhook }}
{{- /* The webhook stops asking for Deployments once it is refused, so a change to that right has to restart it. */}}
{{- $_ := set $annotations "swab.dev/surge-access" (toString $controller.drain.surge) }}
{{- end }}
{{- if and $controller.drain.marks $controller.drain.rules }}
{{- $rules = toYaml (dict "rules" $controller.drain.rules) }}
{{- /* The controller reads its rules once, so a change has to restart it. */}}
{{- $_ := set $annotations "swab.dev/rules-checksum" (sha256sum $rules) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: swab-drain-rules
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "controller" }}
data:
  rules.yaml: |
    {{- $rules | nindent 4 }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: swab-controller
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "controller" }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels: {{ include "swab.labels" "controller" }}
  template:
    metadata:
      labels: {{ include "swab.podLabels" (list "controller" $controller) }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: swab-controller
      {{- include "swab.placement" (list . $controller) | nindent 6 }}
      {{- $spread := $controller.topologySpreadConstraints }}
      {{- if and (not $spread) (gt (int $controller.replicas) 1) }}
      {{- $spread = list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") }}
      {{- end }}
      {{- with $spread }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" (include "swab.labels" "controller" | fromYaml))) | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: controller
          {{- include "swab.image" . | nindent 10 }}
          args: {{ prepend $controller.extraArgs "controller" | toJson }}
          env:
            {{- include "swab.variable" (list "DRY_RUN" $controller.dryRun) }}
            {{- with $controller.garbageCollector }}{{ if .enabled }}
            {{- include "swab.variable" (list "ENABLE_GARBAGE_COLLECTOR" true) }}
            {{- include "swab.variable" (list "IGNORE_RESOURCES" .ignoreResources) }}
            {{- include "swab.variable" (list "COLLECT_UNSERVED_REFERENCES" .collectUnservedReferences) }}
            {{- end }}{{ end }}
            {{- with $controller.podGC }}{{ if .enabled }}
            {{- include "swab.variable" (list "ENABLE_POD_GC" true) }}
            {{- include "swab.variable" (list "POD_GC_NAMESPACES" .namespaces) }}
            {{- include "swab.variable" (list "POD_GC_SELECTOR" .selector) }}
            {{- include "swab.variable" (list "TERMINATED_POD_GC_THRESHOLD" .threshold) }}
            {{- include "swab.variable" (list "DELETE_SUCCEEDED_AFTER" .deleteSucceededAfter) }}
            {{- include "swab.variable" (list "DELETE_FAILED_AFTER" .deleteFailedAfter) }}
            {{- end }}{{ end }}
            {{- with $controller.drain }}{{ if .marks }}
            {{- include "swab.variable" (list "DRAIN_ON" .marks) }}
            {{- include "swab.variable" (list "DRAIN_SCOPE" .scope) }}
            {{- include "swab.variable" (list "MAX_CONCURRENT_DRAINS" .maxConcurrent) }}
            {{- include "swab.variable" (list "HONOR_MARKS" .honorMarks) }}
            {{- include "swab.variable" (list "HONOR_SAFE_TO_EVICT" .honorSafeToEvict) }}
            {{- include "swab.variable" (list "RULES" (and $rules "/etc/swab/rules.yaml")) }}
            {{- include "swab.variable" (list "MAX_CONDITION_DRAINS" .maxByCondition) }}
            {{- include "swab.variable" (list "SURGE" (eq (toString .surge) "all")) }}
            {{- include "swab.variable" (list "SURGE_TIMEOUT" .surgeTimeout) }}
            {{- if $webhook }}
            {{- include "swab.variable" (list "WEBHOOK_BIND_ADDRESS" ":9443") }}
            {{- include "swab.variable" (list "MAX_HOLD" .webhook.maxHold) }}
            {{- include "swab.variable" (list "HOLD_KUBE_SYSTEM" .webhook.kubeSystem) }}
            {{- end }}
            {{- end }}{{ end }}
            {{- range $controller.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: metrics, containerPort: 8080}{{ if $webhook }}, {name: webhook, containerPort: 9443}{{ end }}]
          readinessProbe:
            httpGet: {port: 8081, path: /readyz}
          livenessProbe:
            httpGet: {port: 8081, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{- toYaml $controller.resources | nindent 12 }}
          {{- include "swab.restricted" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or $rules $webhook }}
          volumeMounts:
            {{- if $rules }}
            - {name: rules, mountPath: /etc/swab, readOnly: true}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, mountPath: /etc/swab-webhook, readOnly: true}
            {{- end }}
      volumes:
        {{- if $rules }}
        - {name: rules, configMap: {name: swab-drain-rules}}
        {{- end }}
        {{- if $webhook }}
        - {name: webhook, secret: {secretName: swab-webhook}}
        {{- end }}
          {{- end }}
{{- $budget := $controller.podDisruptionBudget | default dict }}
{{- if and $budget.enabled (gt (int $controller.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: swab-controller
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "controller" }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable | default 1 }}
  # A controller that cannot start must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "swab.labels" "controller" }}
{{- end }}
{{- end }}
