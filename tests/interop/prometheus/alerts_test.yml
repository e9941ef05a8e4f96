# For `promtool test rules`. Each alert is quiet at one time, and fires for exactly these labels at a later one.
rule_files:
  - ../../../netserver/dist/monitoring/alerts.yml
evaluation_interval: 1m

tests:
  - name: two nodes that see the same offline partitions raise one alert
    interval: 1m
    input_series:
      - series: ringmill_cluster_offline_partitions{instance="a", job="ringmill"}
        values: 0x9 3x20
      - series: ringmill_cluster_offline_partitions{instance="b", job="ringmill"}
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: RingmillPartitionsOffline, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillPartitionsOffline", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: partitions under their minimum are reported after a minute
    interval: 1m
    input_series:
      - series: ringmill_cluster_under_min_isr_partitions{instance="a", job="ringmill"}
        values: 0x9 3x20
      - series: ringmill_cluster_under_min_isr_partitions{instance="b", job="ringmill"}
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: RingmillPartitionsUnderMinIsr, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillPartitionsUnderMinIsr", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: a short restart is not reported as under-replication
    interval: 1m
    input_series:
      - series: ringmill_cluster_under_replicated_partitions{instance="a", job="ringmill"}
        values: 0x9 3x20
      - series: ringmill_cluster_under_replicated_partitions{instance="b", job="ringmill"}
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: RingmillPartitionsUnderReplicated, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillPartitionsUnderReplicated", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: a short restart is not reported as a broker down
    interval: 1m
    input_series:
      - series: ringmill_cluster_brokers_down{instance="a", job="ringmill"}
        values: 0x9 3x20
      - series: ringmill_cluster_brokers_down{instance="b", job="ringmill"}
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: RingmillBrokersDown, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillBrokersDown", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: a change of controller is quiet, and having none is not
    interval: 1m
    input_series:
      - series: ringmill_controller_active{instance="a", job="ringmill"}
        values: 1x4 0x20
      - series: ringmill_controller_active{instance="b", job="ringmill"}
        values: 0x4 1x4 0x20
    alert_rule_test:
      - {alertname: RingmillNoController, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillNoController", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: one unclean election is reported at once
    interval: 1m
    input_series:
      - series: ringmill_unclean_leader_elections_total{instance="a", job="ringmill"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: RingmillUncleanElection, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillUncleanElection", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: many shrinks at once are a restart, and a few again and again are flapping
    interval: 1m
    input_series:
      - series: ringmill_isr_shrinks_total{instance="a", job="ringmill"}
        values: 0x4 500x35 500+1x30
    alert_rule_test:
      - {alertname: RingmillIsrFlapping, eval_time: 35m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillIsrFlapping", alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{job="ringmill"}', value: 1}

  - name: a large lag is reported only while it grows
    interval: 1m
    input_series:
      - series: ringmill_group_lag{instance="a", job="ringmill", group="g", topic="t"}
        values: 90000-100x29 90000+1000x40
    alert_rule_test:
      - {alertname: RingmillConsumerLagGrowing, eval_time: 29m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillConsumerLagGrowing", alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{job="ringmill", group="g", topic="t"}', value: 1}

  - name: only Ringmill's own targets are reported
    interval: 1m
    input_series:
      - series: up{instance="a", job="ringmill"}
        values: 1x9 0x20
      - series: up{instance="c", job="other"}
        values: 0x30
    alert_rule_test:
      - {alertname: RingmillNodeUnreachable, eval_time: 11m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillNodeUnreachable", alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="a", job="ringmill"}', value: 1}

  - name: a start may take ten minutes
    interval: 1m
    input_series:
      - series: ringmill_ready{instance="a", job="ringmill"}
        values: 0x30
    alert_rule_test:
      - {alertname: RingmillNodeNotReady, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillNodeNotReady", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", job="ringmill"}', value: 1}

  - name: a failed directory is reported at once
    interval: 1m
    input_series:
      - series: ringmill_disk_offline{instance="a", job="ringmill", directory="/data"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: RingmillDiskOffline, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillDiskOffline", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", directory="/data"}', value: 1}

  - name: a disk is almost full under a tenth
    interval: 1m
    input_series:
      - series: ringmill_disk_free_bytes{instance="a", job="ringmill", directory="/data"}
        values: 11x9 9x20
      - series: ringmill_disk_size_bytes{instance="a", job="ringmill", directory="/data"}
        values: 100x30
    alert_rule_test:
      - {alertname: RingmillDiskAlmostFull, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillDiskAlmostFull", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", directory="/data"}', value: 1}

  - name: a disk that fills is reported once it is well used
    interval: 1m
    input_series:
      - series: ringmill_disk_free_bytes{instance="a", job="ringmill", directory="/data"}
        values: 600-4x100
      - series: ringmill_disk_size_bytes{instance="a", job="ringmill", directory="/data"}
        values: 1000x100
    alert_rule_test:
      - {alertname: RingmillDiskFillingUp, eval_time: 70m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillDiskFillingUp", alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", directory="/data"}', value: 1}

  - name: only the busy shard is reported
    interval: 1m
    input_series:
      - series: ringmill_shard_busy_seconds_total{instance="a", job="ringmill", shard="0"}
        values: 0+58x40
      - series: ringmill_shard_busy_seconds_total{instance="a", job="ringmill", shard="1"}
        values: 0+30x40
    alert_rule_test:
      - {alertname: RingmillShardSaturated, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillShardSaturated", alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", shard="0"}', value: 1}

  - name: only the shard that stalls often is reported
    interval: 1m
    input_series:
      - series: ringmill_shard_stall_seconds_total{instance="a", job="ringmill", shard="0"}
        values: 0+6x40
      - series: ringmill_shard_stall_seconds_total{instance="a", job="ringmill", shard="1"}
        values: 0+1x40
    alert_rule_test:
      - {alertname: RingmillShardStalling, eval_time: 5m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillShardStalling", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", shard="0"}', value: 1}

  - name: a silent shard is not reported while its node starts
    interval: 1m
    input_series:
      - series: ringmill_shard_stale{instance="a", job="ringmill", shard="0"}
        values: 1x30
      - series: ringmill_ready{instance="a", job="ringmill"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: RingmillShardUnresponsive, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillShardUnresponsive", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", shard="0"}', value: 1}

  - name: syncs that turn slow are reported
    interval: 1m
    input_series:
      - series: ringmill_fsync_duration_seconds_bucket{instance="a", job="ringmill", le="1"}
        values: 0+10x10 100x40
      - series: ringmill_fsync_duration_seconds_bucket{instance="a", job="ringmill", le="2.5"}
        values: 0+10x50
      - series: ringmill_fsync_duration_seconds_bucket{instance="a", job="ringmill", le="+Inf"}
        values: 0+10x50
    alert_rule_test:
      - {alertname: RingmillFsyncSlow, eval_time: 15m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillFsyncSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{instance="a", job="ringmill"}', value: 1}

  - name: writes that turn slow are reported
    interval: 1m
    input_series:
      - series: ringmill_request_duration_seconds_bucket{instance="a", job="ringmill", api="Produce", le="0.5"}
        values: 0+10x10 100x40
      - series: ringmill_request_duration_seconds_bucket{instance="a", job="ringmill", api="Produce", le="1"}
        values: 0+10x50
      - series: ringmill_request_duration_seconds_bucket{instance="a", job="ringmill", api="Produce", le="+Inf"}
        values: 0+10x50
    alert_rule_test:
      - {alertname: RingmillProduceSlow, eval_time: 15m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillProduceSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", api="Produce"}', value: 1}

  - name: the cluster's errors are reported, and the clients' are not
    interval: 1m
    input_series:
      - series: ringmill_request_errors_total{instance="a", job="ringmill", api="Produce", code="NOT_ENOUGH_REPLICAS"}
        values: 0x9 0+5x30
      - series: ringmill_request_errors_total{instance="a", job="ringmill", api="Produce", code="MESSAGE_TOO_LARGE"}
        values: 0+5x40
    alert_rule_test:
      - {alertname: RingmillRequestsFailing, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillRequestsFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="a", job="ringmill", api="Produce", code="NOT_ENOUGH_REPLICAS"}', value: 1}

  - name: a node that is cut off is reported, and its old view of the cluster is not
    interval: 1m
    input_series:
      - series: ringmill_controller_in_contact{instance="a", job="ringmill"}
        values: 1x9 0x20
      - series: ringmill_cluster_offline_partitions{instance="a", job="ringmill"}
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: RingmillNodeCutOff, eval_time: 11m, exp_alerts: []}
      - {alertname: RingmillPartitionsOffline, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: count without (alertname, alertstate, severity) (ALERTS{alertname="RingmillNodeCutOff", alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="a", job="ringmill"}', value: 1}
