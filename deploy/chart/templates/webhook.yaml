{{- if include "swab.hasWebhook" . }}
{{- $namespace := (include "swab.namespaceName" .) }}
{{- /* An upgrade keeps the certificate. Without access to the cluster, as in helm template, each rendering makes a new one. */}}
{{- $data := (lookup "v1" "Secret" $namespace "swab-webhook").data }}
{{- if not $data }}
{{- $name := printf "swab-webhook.%s.svc" $namespace }}
{{- $authority := genCA "swab-webhook" 3650 }}
{{- $pair := genSignedCert $name nil (list $name) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: swab-webhook
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "controller" }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: swab-webhook
  namespace: {{ include "swab.namespace" . }}
  labels: {{ include "swab.labels" "controller" }}
spec:
  selector: {{ include "swab.labels" "controller" }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: swab-evictions
  labels: {{ include "swab.labels" "controller" }}
webhooks:
  - name: evictions.swab.dev
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}]
    {{- if not .Values.controller.drain.webhook.kubeSystem }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    {{- end }}
    clientConfig:
      service: {namespace: {{ include "swab.namespace" . }}, name: swab-webhook, path: /evictions}
      caBundle: {{ get $data "ca.crt" }}
{{- end }}
