# The image that "make image" built, as REGISTRY/swab:TAG. It has no default.
image: ""
imagePullPolicy: IfNotPresent
# As [{name: pull-secret}], in swab's namespace.
imagePullSecrets: []

namespace:
  # Where swab runs, whichever namespace Helm keeps the release in.
  name: swab-system
  # If false, it must exist, and allow privileged pods.
  create: true

# Binds the agent to the privileged SCC, and opens the namespace to all nodes and to cluster monitoring.
openshift: false

agent:
  enabled: true
  # report changes nothing, and remove acts. The node label swab.dev/mode overrides it.
  mode: report
  # The kinds of leak to look at, or to leave out: sandbox, cgroup, ipam, cni-cache, netns, pod-dir, pod-log.
  only: []
  skip: []
  interval: 5m
  minAge: 10m
  cniRepair:
    # off, report, evict or delete. The last two act only on nodes whose mode is remove.
    mode: report
    # For a CNI other than Calico: the name in its configuration, and the labels of its pod, as k8s-app=cilium.
    network: ""
    podSelector: ""
  # Confines each agent's writes to its own node.
  admissionPolicy: true
  metrics:
    # Serve /metrics, with no authentication, on the node's address. Otherwise only its loopback has them.
    expose: false
    port: 9742
  # On the node's loopback.
  healthPort: 9743
  extraArgs: []
  env: []
  updateStrategy:
    type: RollingUpdate
    # No surge: two agents on a node would want the same ports.
    rollingUpdate: {maxUnavailable: 10%}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  podAnnotations: {}
  # The limit leaves room for a flood of leaks.
  resources:
    requests: {cpu: 5m, memory: 48Mi}
    limits: {memory: 256Mi}

# It is installed once one of its three features is on.
controller:
  garbageCollector:
    enabled: false
    ignoreResources: []
    collectUnservedReferences: false
  podGC:
    enabled: false
    # Empty is all. Otherwise it has rights on pods in these alone.
    namespaces: []
    selector: ""
    threshold: 12500
    # Durations. Empty is never.
    deleteSucceededAfter: ""
    deleteFailedAfter: ""
  drain:
    # The marks that start a drain: cordon, taint:KEY.
    marks: []
    # annotated or all.
    scope: annotated
    maxConcurrent: 1
  # Log what would be done, with rights to read and none to write.
  dryRun: false
  replicas: 1
  extraArgs: []
  env: []
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  # No limit, since the collector's memory grows with the number of objects.
  resources:
    requests: {cpu: 10m, memory: 128Mi}

# These need the Prometheus Operator's CRDs.
monitoring:
  # This also exposes the agents' metrics.
  podMonitor: false
  alerts: false
  # The labels by which Prometheus selects the two.
  labels: {}
