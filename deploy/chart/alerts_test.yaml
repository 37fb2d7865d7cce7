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
  - name: a paused node raises one alert, after a day, and silences no other node's
    interval: 5m
    input_series:
      - {series: 'swab_node_paused{node="paused"}', values: 1+0x300}
      - {series: 'swab_node_findings{node="paused",kind="pod-dir",verdict="stuck"}', values: 1+0x300}
      - {series: 'swab_node_findings{node="paused",kind="cni",verdict="garbage"}', values: 1+0x300}
      - {series: 'swab_node_paused{node="paused-and-clean"}', values: 1+0x300}
      - {series: 'swab_node_findings{node="paused-and-clean",kind="ipam",verdict="garbage"}', values: 0+0x300}
      - {series: 'swab_node_findings{node="paused-and-clean",kind="ipam",verdict="keep"}', values: 3+0x300}
      - {series: 'swab_node_paused{node="active"}', values: 0+0x300}
      - {series: 'swab_node_findings{node="active",kind="pod-dir",verdict="stuck"}', values: 1+0x300}
      - {series: 'swab_node_findings{node="active",kind="cni",verdict="garbage"}', values: 1+0x300}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples:
          - {labels: '{alertname="SwabNodeStuck",node="active"}', value: 1}
          - {labels: '{alertname="SwabPodsMiswired",node="active"}', value: 1}
      - expr: count by (node) (ALERTS{alertname="SwabNodePaused",alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{node="paused"}', value: 1}
  - name: an agent is silent once it has missed its own deadline
    interval: 5m
    input_series:
      - {series: 'up{job="swab-system/swab",container="agent",node="working"}', values: 1+0x36}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="working"}', values: 900+300x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="daily"}', values: 1+0x36}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="daily"}', values: 173100+0x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="older-agent"}', values: 1+0x36}
      - {series: 'swab_node_passes_total{node="older-agent",result="complete"}', values: 0+1x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="new"}', values: _x21 1+0x15}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="new"}', values: _x21 0 7500+300x14}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="deleted"}', values: 900+300x3 stale}
      - {series: 'kube_node_info{node="deleted"}', values: 1+0x3 stale}
      - {series: 'kube_node_info{node="never-had-one"}', values: 1+0x36}
      - {series: 'up{job="other/thing",container="agent",node="never-had-one"}', values: 0+0x36}
      - {series: 'up{job="swab-system/swab",container="controller",node="never-had-one"}', values: 1+0x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="never-started"}', values: 0+0x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="hung"}', values: 1+0x36}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="hung"}', values: 900+0x36}
      - {series: 'swab_node_passes_total{node="hung",result="complete"}', values: 1+0x36}
      - {series: 'up{job="swab-system/swab",container="agent",node="crashing"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="crashing"}', values: 0+0x36}
      - {series: 'swab_node_pass_deadline_timestamp_seconds{node="pod-gone"}', values: 900+300x3 stale}
      - {series: 'kube_node_info{node="pod-gone"}', values: 1+0x36}
    promql_expr_test:
      - expr: count by (node) (ALERTS{alertname="SwabAgentSilent",alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{node="never-started"}', value: 1}
          - {labels: '{node="hung"}', value: 1}
          - {labels: '{node="crashing"}', value: 1}
          - {labels: '{node="pod-gone"}', value: 1}
