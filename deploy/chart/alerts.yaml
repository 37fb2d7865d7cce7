groups:
  - name: swab
    rules:
      - alert: SwabAgentBlind
        expr: increase(swab_node_passes_total{result!="complete"}[1h]) > 0 unless ignoring (result) increase(swab_node_passes_total{result="complete"}[1h]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has had no complete pass for an hour. Its log and its NodeReport say what it cannot see.
      # An agent is expected wherever its pod is a scrape target. With kube-state-metrics, it is also expected on
      # a node that still exists and had one lately. Older agents have no deadline, so their passes are counted.
      - alert: SwabAgentSilent
        expr: |
          (
            group by (node) (up{job=~".+/swab",container="agent"})
            or group by (node) (max_over_time(swab_node_pass_deadline_timestamp_seconds[6h])) and on (node) kube_node_info
          )
          unless on (node) max_over_time(swab_node_pass_deadline_timestamp_seconds[6h]) > time()
          unless on (node) increase(swab_node_passes_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has stopped finishing passes, or cannot be scraped. Check its pod.
      - alert: SwabNodePaused
        expr: swab_node_paused == 1 and ignoring (kind, verdict) swab_node_findings{verdict=~"garbage|stuck"} > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.node }} has had leaks for a day while it is paused with swab.dev/keep. Its NodeReport lists them."
      - alert: SwabNodeStuck
        expr: swab_node_findings{verdict="stuck"} > 0 unless ignoring (kind, verdict) swab_node_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has {{ $labels.kind }} leaks that swab cannot remove. Its NodeReport lists them."
      - alert: SwabRemovalsFailing
        expr: increase(swab_node_removal_failures_total[30m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} keeps failing to remove {{ $labels.kind }} leaks. The node's Events have the error.
      - alert: SwabPodIPsLow
        expr: swab_node_free_pod_ips < 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has {{ $value }} free pod addresses."
      - alert: SwabPodsMiswired
        expr: swab_node_findings{kind="cni", verdict="garbage"} > 0 unless ignoring (kind, verdict) swab_node_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has pods on the wrong network, where NetworkPolicies may not apply to them."
      - alert: SwabCNIRepairHalted
        expr: swab_node_cni_repair_halted == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New pods on {{ $labels.node }} are on the wrong network too, so CNI repair has stopped.
      - alert: SwabControllerLeaderless
        expr: max(swab_controller_leader) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No replica of swab's controller is the leader. Its /readyz gives the cause.
      - alert: SwabDrainFailing
        expr: swab_drain_nodes{state=~"failing|incomplete"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A drain is {{ $labels.state }}. The node's Events say why.
