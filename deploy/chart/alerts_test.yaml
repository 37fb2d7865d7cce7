rule_files: [alerts.yaml]
tests:
  - interval: 5m
    input_series:
      - {series: 'swab_node_passes_total{node="blind",result="complete"}', values: 7+0x30}
      - {series: 'swab_node_passes_total{node="blind",result="skipped"}', values: 0+1x30}
      - {series: 'swab_node_passes_total{node="flaky",result="complete"}', values: 0+1x30}
      - {series: 'swab_node_passes_total{node="flaky",result="skipped"}', values: 0+1x30}
      - {series: 'swab_node_findings{node="a",kind="pod-dir",verdict="stuck"}', values: 1+0x30}
      - {series: 'swab_node_findings{node="a",kind="cgroup",verdict="garbage"}', values: 9+0x30}
      - {series: 'swab_node_findings{node="b",kind="cni",verdict="garbage"}', values: 2+0x30}
      - {series: 'swab_node_removal_failures_total{node="always",kind="sandbox"}', values: 0+1x30}
      - {series: 'swab_node_removal_failures_total{node="once",kind="sandbox"}', values: 0+0x20 1+0x9}
      - {series: 'swab_node_free_pod_ips{node="full"}', values: 2+0x30}
      - {series: 'swab_node_free_pod_ips{node="roomy"}', values: 200+0x30}
      - {series: 'swab_node_cni_repair_halted{node="a"}', values: 0+0x30}
      - {series: 'swab_node_cni_repair_halted{node="b"}', values: 1+0x30}
      - {series: 'swab_controller_leader{pod="standby"}', values: 0+0x30}
      - {series: 'swab_controller_leader{pod="deposed"}', values: 1+0x12 0+0x17}
      - {series: 'swab_drain_nodes{state="failing"}', values: 1+0x30}
      - {series: 'swab_drain_nodes{state="blocked"}', values: 1+0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="SwabControllerLeaderless"})
        eval_time: 1h
        exp_samples: []
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="SwabAgentBlind",node="blind"}', value: 1}
          - {labels: '{alertname="SwabNodeStuck",node="a"}', value: 1}
          - {labels: '{alertname="SwabRemovalsFailing",node="always"}', value: 1}
          - {labels: '{alertname="SwabPodIPsLow",node="full"}', value: 1}
          - {labels: '{alertname="SwabPodsMiswired",node="b"}', value: 1}
          - {labels: '{alertname="SwabCNIRepairHalted",node="b"}', value: 1}
          - {labels: '{alertname="SwabControllerLeaderless"}', value: 1}
          - {labels: '{alertname="SwabDrainFailing"}', value: 1}
