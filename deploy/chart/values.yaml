# The image that "make image" built. One string, such as REGISTRY/swab:TAG, works too.
image:
  # REGISTRY/swab. It has no default.
  repository: ""
  # If this is empty, it is the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the default tag.
  digest: ""
imagePullPolicy: IfNotPresent
# For example [{name: pull-secret}]. The Secrets must be in swab's namespace.
imagePullSecrets: []

namespace:
  # The namespace that swab runs in. If this is empty, it is the Helm release's namespace, or swab-system in place of "default".
  name: ""
  # Creates and labels that namespace, unless it exists or is the release's own.
  create: true

# Binds the agent to the privileged SecurityContextConstraints (SCC), lets the namespace's pods
# run on all nodes, and lets cluster monitoring scrape them.
openshift: false

agent:
  enabled: true
  # "report" changes nothing, and "remove" removes garbage. The node label swab.dev/mode overrides this.
  mode: report
  # The kinds of leak to check (only) or to leave out (skip): sandbox, cgroup, host-port, ipam, cni-cache, netns, pod-dir, pod-log, shim, mount.
  only: []
  skip: []
  # The kinds that the mode "remove" removes, or [all]. The others are still reported. If this is empty, it removes the
  # kinds in "only", or else sandbox, cgroup, ipam, cni-cache, netns, pod-dir and pod-log. An upgrade never adds to those.
  remove: []
  interval: 5m
  # Nothing younger than this is removed. If it is empty, each node uses the larger of 10m and twice its kubelet's runtimeRequestTimeout.
  minAge: ""
  cniRepair:
    # What to do about pods that started on the wrong CNI network: off, report, evict or delete.
    # "evict" respects PodDisruptionBudgets and "delete" does not. Both act only on nodes whose mode is "remove".
    mode: report
    # The types of the plugins that every pod's chain must have, such as cilium-cni, flannel, istio-cni or linkerd-cni.
    # Pods that lack one of those four are only reported until it is listed here. Calico needs no entry.
    plugins: []
    # The name in the CNI configuration file of the network that pods must be on. It needs podSelector.
    network: ""
    # A label selector for the pod that provides that network, or else the first of the plugins.
    podSelector: ""
    # Also replaces pods that have an emptyDir on disk, whose data is then lost.
    emptyDir: false
  # Installs ValidatingAdmissionPolicies that limit each agent's writes to its own node.
  admissionPolicy: true
  metrics:
    # Serves /metrics on the node's IP address, with no authentication. Otherwise it is served on 127.0.0.1 only.
    expose: false
    port: 9742
  # The port of /healthz and /readyz, on the node's 127.0.0.1.
  healthPort: 9743
  extraArgs: []
  env: []
  updateStrategy:
    type: RollingUpdate
    # Do not set maxSurge: two agents on one node would need the same ports.
    rollingUpdate: {maxUnavailable: 10%}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccount:
    annotations: {}
  # The container's. Helm merges your values into these.
  securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
  # For example {type: super_t} on Bottlerocket.
  seLinuxOptions: {}
  # A sweep of the leaks of 20,000 pods uses about half of this memory limit.
  resources:
    requests: {cpu: 5m, memory: 48Mi}
    limits: {memory: 256Mi}

# The controller is installed only if garbageCollector, podGC or drain is turned on.
controller:
  garbageCollector:
    enabled: false
    ignoreResources: []
    collectUnservedReferences: false
  podGC:
    enabled: false
    # An empty list means all namespaces. Otherwise the pod collector is granted access to pods in these namespaces only.
    namespaces: []
    selector: ""
    threshold: 12500
    # These are durations, such as 24h. If one is empty, those pods are not deleted for their age.
    deleteSucceededAfter: ""
    deleteFailedAfter: ""
  drain:
    # What starts a drain: "cordon", "taint:KEY", "condition:TYPE", or several of these. An empty list turns the feature off.
    marks: []
    # "annotated" removes only pods with swab.dev/deletion-priority. "all" removes what swab drain would.
    scope: annotated
    maxConcurrent: 1
    # The list that a rules file has under "rules", for pods that you cannot annotate.
    rules: []
    # Leaves or waits for the pods that are marked so for Karpenter, the cluster autoscaler or Cluster API.
    honorMarks: true
    # Lets a drain remove a pod that is marked safe-to-evict: "true" although it has no controller or has an emptyDir.
    honorSafeToEvict: false
    # How many nodes may be out of service because of a condition alone.
    maxByCondition: 1
    # Starts a new pod before the last ready one goes: "none", "selected" (by a pod's annotation or a rule), or "all".
    # The last two grant the right to change Deployments and their autoscalers.
    surge: none
    surgeTimeout: ""
    # Holds the evictions that others ask for on a marked node, until the order and the surges allow them.
    webhook:
      enabled: false
      maxHold: ""
      kubeSystem: false
  # Only logs what would be done. The controller is then granted read access only.
  dryRun: false
  replicas: 1
  # With more than one replica, this lets only one be evicted at a time.
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  # If this is empty, replicas prefer different nodes. A constraint without a labelSelector gets the controller's.
  topologySpreadConstraints: []
  extraArgs: []
  env: []
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccount:
    annotations: {}
  # The container's. Your values are merged into those that the restricted Pod Security Standard asks for.
  securityContext: {}
  seLinuxOptions: {}
  # There is no memory limit, because the garbage collector's memory grows with the number of objects.
  resources:
    requests: {cpu: 10m, memory: 128Mi}

monitoring:
  # These two need the Prometheus Operator's CRDs. The first also exposes the agents' metrics.
  podMonitor: false
  alerts: false
  # The labels by which Prometheus selects the PodMonitor and the PrometheusRule.
  labels: {}
  # Adds a ConfigMap with the Grafana dashboard, and the label by which Grafana's sidecar finds it.
  dashboard: false
