{{- define "swab.agentRules" -}}
{{- $repair := include "swab.cniRepair" . -}}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list{{ if ne $repair "off" }}, watch{{ end }}{{ if eq $repair "delete" }}, delete{{ end }}]}
{{- if eq $repair "evict" }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}
- {apiGroups: [swab.dev], resources: [nodereports], verbs: [create, patch]}
{{- end }}

{{- if .Values.agent.enabled }}
{{ include "swab.account" (list . "swab-agent" .Values.agent) }}
{{- $agent := dict "root" . "account" "swab-agent" }}
{{- include "swab.grant" (merge (dict "name" "swab-agent" "rules" (include "swab.agentRules" . | fromYamlArray)) $agent) }}
{{- /* That is where Events about Nodes live. */}}
{{- $events := fromYamlArray `[{apiGroups: [""], resources: [events], verbs: [create]}]` }}
{{- include "swab.grant" (merge (dict "name" "swab-agent-events" "namespace" "default" "rules" $events) $agent) }}
{{- if .Values.openshift }}
{{- $scc := fromYamlArray `[{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}]` }}
{{- include "swab.grant" (merge (dict "name" "swab-agent-scc" "namespace" (include "swab.namespaceName" .) "rules" $scc) $agent) }}
{{- end }}
{{- end }}
