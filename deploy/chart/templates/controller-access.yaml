{{- /* The rules that a flag needs, from the top context and the flag's name. A dry run keeps those that read. */}}
{{- define "swab.rulesFor" }}
{{- $root := first . }}
{{- range $root.Files.Get (printf "rules/%s.yaml" (last .)) | fromYamlArray }}
{{- $verbs := ternary (without .verbs "create" "update" "patch" "delete") .verbs $root.Values.controller.dryRun }}
{{- if $verbs }}
- {{ set . "verbs" $verbs | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- if include "swab.hasController" . }}
{{- $controller := .Values.controller }}
{{- $rules := list }}
{{- $podRules := list }}
{{- if $controller.garbageCollector.enabled }}
{{- $rules = include "swab.rulesFor" (list . "enable-garbage-collector") | fromYamlArray }}
{{- end }}
{{- if $controller.drain.marks }}
{{- $rules = include "swab.rulesFor" (list . "drain-on") | fromYamlArray | concat $rules }}
{{- if has $controller.drain.surge (list "selected" "all") }}
{{- $rules = include "swab.rulesFor" (list . "surge") | fromYamlArray | concat $rules }}
{{- else }}
{{- range $controller.drain.rules }}
{{- if eq (toString .action) "surge" }}{{ fail "a rule with action: surge needs controller.drain.surge=selected" }}{{ end }}
{{- end }}
{{- end }}
{{- if $controller.drain.rules }}
{{- $rules = include "swab.rulesFor" (list . "rules") | fromYamlArray | concat $rules }}
{{- end }}
{{- end }}
{{- if $controller.podGC.enabled }}
{{- $needed := include "swab.rulesFor" (list . "enable-pod-gc") | fromYamlArray }}
{{- if or $controller.podGC.deleteSucceededAfter $controller.podGC.deleteFailedAfter }}
{{- $needed = include "swab.rulesFor" (list . "delete-succeeded-after") | fromYamlArray | concat $needed }}
{{- end }}
{{- range $needed }}
{{- if or (has "nodes" .resources) (not $controller.podGC.namespaces) }}
{{- $rules = append $rules . }}
{{- else }}
{{- $podRules = append $podRules . }}
{{- end }}
{{- end }}
{{- end }}
{{ include "swab.account" (list . "swab-controller" .Values.controller) }}
{{- $account := dict "root" . "account" "swab-controller" }}
{{- include "swab.grant" (merge (dict "name" "swab-controller" "rules" $rules) $account) }}
{{- if $podRules }}
{{- range $controller.podGC.namespaces }}
{{- include "swab.grant" (merge (dict "name" "swab-controller-pods" "namespace" . "rules" $podRules) $account) }}
{{- end }}
{{- end }}
{{- if not $controller.dryRun }}
{{- $lease := include "swab.rulesFor" (list . "leader-elect") | fromYamlArray }}
{{- include "swab.grant" (merge (dict "name" "swab-controller-lease" "namespace" (include "swab.namespaceName" .) "rules" $lease) $account) }}
{{- end }}
{{- end }}
