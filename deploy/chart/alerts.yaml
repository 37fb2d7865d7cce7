groups:
  - name: swab
    rules:
      - alert: SwabAgentBlind
        expr: increase(swab_node_passes_total{result!="complete"}[1h]) > 0 unless ignoring (result) increase(swab_node_passes_total{result="complete"}[1h]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has had no complete pass for an hour. Its log and its NodeReport say what it cannot see.
      - alert: SwabNodeStuck
        expr: swab_node_findings{verdict="stuck"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has {{ $labels.kind }} leaks that need a person. Its NodeReport lists them."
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
        expr: swab_node_findings{kind="cni", verdict="garbage"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has pods that the wrong CNI wired, which NetworkPolicies miss."
      - alert: SwabCNIRepairHalted
        expr: swab_node_cni_repair_halted == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New pods on {{ $labels.node }} are miswired too, so repair has stopped.
      - alert: SwabControllerLeaderless
        expr: max(swab_controller_leader) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No replica of swab's controller leads. Its /readyz gives the cause.
      - alert: SwabDrainFailing
        expr: swab_drain_nodes{state=~"failing|incomplete"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A drain is {{ $labels.state }}. The node's Events say why.
