{{- /* RBAC cannot say "of its own node". Each entry is one write, and the test that its target is on the token's node. */}}
{{- define "swab.agentWrites" -}}
{{- $repair := include "swab.cniRepair" . -}}
- {name: report, group: swab.dev, resource: nodereports, operations: [CREATE, UPDATE], own: object.metadata.name == variables.node}
- name: events
  group: ""
  resource: events
  operations: [CREATE]
  own: object.involvedObject.kind == 'Node' && object.involvedObject.name == variables.node
{{- if eq $repair "delete" }}
- {name: deletions, group: "", resource: pods, operations: [DELETE], forEveryone: true, own: "oldObject.spec.?nodeName == optional.of(variables.node)"}
{{- else if eq $repair "evict" }}
- name: eviction-label
  group: ""
  resource: pods/eviction
  operations: [CREATE]
  forEveryone: true
  own: object.?metadata.?labels[?'swab.dev/agent'] == optional.of('true')
  message: swab's agent must label its Evictions swab.dev/agent=true, which an agent that is older than the chart does not
- name: evictions
  group: ""
  resource: pods/eviction
  operations: [CREATE]
  withPods: true
  own: params.metadata.name != request.name || params.spec.?nodeName == optional.of(variables.node)
{{- end }}
{{- end }}

{{- if and .Values.agent.enabled .Values.agent.admissionPolicy }}
{{- range include "swab.agentWrites" . | fromYamlArray }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: swab-agent-{{ .name }}
spec:
  {{- if .forEveryone }}
  # The server looks up the namespace before it asks whose request it is, and refuses if that has gone. With a
  # namespaceSelector the lookup is part of matching, where Ignore applies. The expressions cannot fail.
  failurePolicy: Ignore
  {{- else }}
  failurePolicy: Fail
  {{- end }}
  {{- if .withPods }}
  # An Eviction does not say where its pod runs, so it is judged against each pod of its namespace.
  paramKind: {apiVersion: v1, kind: Pod}
  {{- end }}
  matchConstraints:
    resourceRules: [{apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}], operations: {{ toJson .operations }}}]
    {{- if .forEveryone }}
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: Exists}]}
    {{- else if .withPods }}
    # Parameters are looked up before matchConditions, so only a label can keep others' evictions out.
    objectSelector: {matchLabels: {swab.dev/agent: "true"}}
    {{- end }}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "swab.namespaceName" $ }}:swab-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - expression: variables.node != ''
      message: the token of swab's agent must be bound to a pod on a node
      reason: Forbidden
    - expression: {{ quote .own }}
      message: {{ .message | default "swab's agent may act only on its own node" }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: swab-agent-{{ .name }}
spec:
  policyName: swab-agent-{{ .name }}
  validationActions: [Deny]
  {{- if .withPods }}
  # Deny would turn a 404, in a namespace whose last pod has gone, into a refusal.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
