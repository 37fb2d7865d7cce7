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
- {name: deletions, group: "", resource: pods, operations: [DELETE], own: "oldObject.spec.?nodeName == optional.of(variables.node)"}
{{- else if eq $repair "evict" }}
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
  failurePolicy: Fail
  {{- if .withPods }}
  # An Eviction does not say where its pod runs, so it is judged against each pod of its namespace.
  paramKind: {apiVersion: v1, kind: Pod}
  {{- end }}
  matchConstraints:
    resourceRules: [{apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ .resource }}], operations: {{ toJson .operations }}}]
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Values.namespace.name }}:swab-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - expression: variables.node != ''
      message: the token of swab's agent must be bound to a pod on a node
      reason: Forbidden
    - expression: {{ quote .own }}
      message: swab's agent may act only on its own node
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
  # Deny would turn anyone's 404, in a namespace whose last pod has gone, into a refusal.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
