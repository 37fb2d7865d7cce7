{{- $agent := .Values.agent }}
{{- if $agent.enabled }}
{{- if and $agent.cniRepair.network (not $agent.cniRepair.podSelector) }}
{{- fail "agent.cniRepair.network and agent.cniRepair.podSelector go together; leave out both for Calico" }}
{{- end }}
{{- if and $agent.cniRepair.podSelector (not (or $agent.cniRepair.network $agent.cniRepair.plugins)) }}
{{- fail "agent.cniRepair.podSelector needs agent.cniRepair.network or agent.cniRepair.plugins; leave out all three for Calico" }}
{{- end }}
{{- $exposed := or $agent.metrics.expose .Values.monitoring.podMonitor }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: swab-agent
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "agent" }}
spec:
  selector:
    matchLabels: {{ include "swab.labels" "agent" }}
  updateStrategy:
    {{- ternary (pick $agent.updateStrategy "type") $agent.updateStrategy (eq $agent.updateStrategy.type "OnDelete") | toYaml | nindent 4 }}
  template:
    metadata:
      labels: {{ include "swab.podLabels" (list "agent" $agent) }}
      {{- with $agent.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: swab-agent
      hostPID: true
      # The agent must start on a node whose CNI is broken.
      hostNetwork: true
      dnsPolicy: Default
      {{- include "swab.placement" (list . $agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "swab.image" . | nindent 10 }}
          args: {{ prepend $agent.extraArgs "agent" | toJson }}
          env:
            - {name: SWAB_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- include "swab.variable" (list "MODE" $agent.mode) }}
            {{- include "swab.variable" (list "ONLY" $agent.only) }}
            {{- include "swab.variable" (list "SKIP" $agent.skip) }}
            {{- include "swab.variable" (list "REMOVE" $agent.remove) }}
            {{- include "swab.variable" (list "INTERVAL" $agent.interval) }}
            {{- include "swab.variable" (list "MIN_AGE" $agent.minAge) }}
            {{- include "swab.variable" (list "CNI_REPAIR" (include "swab.cniRepair" .)) }}
            {{- include "swab.variable" (list "CNI_NETWORK" $agent.cniRepair.network) }}
            {{- include "swab.variable" (list "CNI_POD_SELECTOR" $agent.cniRepair.podSelector) }}
            {{- include "swab.variable" (list "CNI_PLUGIN" $agent.cniRepair.plugins) }}
            {{- include "swab.variable" (list "CNI_REPAIR_EMPTYDIR" ($agent.cniRepair.emptyDir | default "")) }}
            {{- if $exposed }}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- end }}
            - {name: SWAB_METRICS_BIND_ADDRESS, value: "{{ ternary "[$(NODE_IP)]" "127.0.0.1" $exposed }}:{{ $agent.metrics.port }}"}
            - {name: SWAB_HEALTH_PROBE_BIND_ADDRESS, value: "127.0.0.1:{{ $agent.healthPort }}"}
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          {{- if $exposed }}
          ports: [{name: metrics, containerPort: {{ $agent.metrics.port }}}]
          {{- end }}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: {{ $agent.healthPort }}, path: /readyz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: {{ $agent.healthPort }}, path: /healthz}
            periodSeconds: 60
            timeoutSeconds: 10
          resources: {{- toYaml $agent.resources | nindent 12 }}
          {{- /* "helm upgrade --reuse-values" does not bring in the default of a value that the installed release lacks. */}}
          {{- $defaults := ternary (dict "privileged" true "runAsUser" 0 "readOnlyRootFilesystem" true) dict (empty $agent.securityContext) }}
          {{- include "swab.securityContext" (list $defaults $agent) | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
