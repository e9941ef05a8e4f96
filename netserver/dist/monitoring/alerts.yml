# Prometheus alert rules. A job stands for a cluster. The thresholds are a start: set them to what your cluster is for.
groups:
  # A node that is cut off keeps its last view of the cluster, which is left out here.
  - name: ringmill-cluster
    rules:
      - alert: RingmillPartitionsOffline
        expr: max by (job) (ringmill_cluster_offline_partitions unless ringmill_controller_in_contact == 0) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} partitions have no leader"
          description: "They can be neither written nor read. `ringmill cluster status` lists them. Start the brokers that hold them."

      - alert: RingmillPartitionsUnderMinIsr
        expr: max by (job) (ringmill_cluster_under_min_isr_partitions unless ringmill_controller_in_contact == 0) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} partitions are under min.insync.replicas"
          description: "They refuse writes with acks=all. `ringmill cluster status` lists them."

      - alert: RingmillPartitionsUnderReplicated
        expr: max by (job) (ringmill_cluster_under_replicated_partitions unless ringmill_controller_in_contact == 0) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} partitions are under-replicated"
          description: "A broker is down or cannot keep up. `ringmill cluster status` shows which replicas are missing."

      - alert: RingmillNoController
        expr: sum by (job) (ringmill_controller_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: no node is the active controller"
          description: "Without one, no failed leader is replaced. A majority of the voters must run and reach each other."

      - alert: RingmillBrokersDown
        expr: max by (job) (ringmill_cluster_brokers_down unless ringmill_controller_in_contact == 0) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} brokers are down"
          description: "Start them, or unregister those that are gone for good."

      - alert: RingmillUncleanElection
        expr: sum by (job) (increase(ringmill_unclean_leader_elections_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: a leader was elected that may lack committed records"
          description: "Acknowledged records may be lost. /api/events?kind=election names the partitions."

      - alert: RingmillIsrFlapping
        expr: sum by (job) (count_over_time((increase(ringmill_isr_shrinks_total[2m]) > 0)[30m:2m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: ISRs keep shrinking"
          description: "A follower falls behind again and again. Look for stalls, slow disks and lost packets."

      - alert: RingmillConsumerLagGrowing
        expr: |
          max by (job, group, topic) (ringmill_group_lag) > 10000
          and max by (job, group, topic) (deriv(ringmill_group_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: group {{ $labels.group | printf "%q" }} falls behind on {{ $labels.topic }}'
          description: "Its lag is over 10,000 offsets, and has been growing for a quarter of an hour."

  - name: ringmill-node
    rules:
      - alert: RingmillNodeUnreachable
        expr: up{job=~"ringmill.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: "The node is down, or ringmill.http.listener is not an address that Prometheus reaches."

      - alert: RingmillNodeNotReady
        expr: ringmill_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but does not serve"
          description: "It is recovering its logs, or cannot join its cluster. Its log says which."

      - alert: RingmillNodeCutOff
        expr: ringmill_controller_in_contact == 0 or ringmill_controller_stale == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears from no controller"
          description: "It cannot reach the quorum, or its own controller thread is stuck. Its metadata is out of date."

      - alert: RingmillDiskOffline
        expr: ringmill_disk_offline == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.directory }} has failed"
          description: "Its replicas are offline. The node's log names the error."

      - alert: RingmillDiskAlmostFull
        expr: ringmill_disk_free_bytes / ringmill_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: under a tenth of {{ $labels.directory }} is free"
          description: "Shorten retention, move partitions away, or add room."

      - alert: RingmillDiskFillingUp
        expr: |
          predict_linear(ringmill_disk_free_bytes[1h], 4 * 3600) < 0
          and ringmill_disk_free_bytes / ringmill_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.directory }} will be full within four hours"
          description: "Shorten retention, move partitions away, or add room."

      - alert: RingmillShardSaturated
        expr: rate(ringmill_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: shard {{ $labels.shard }} is over 90% busy"
          description: "Requests queue for it. `ringmill top` shows whether the other shards are as busy."

      - alert: RingmillShardStalling
        expr: rate(ringmill_shard_stall_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: shard {{ $labels.shard }} is stalled over 5% of the time"
          description: "Something else runs on its CPU, or the kernel holds it. `ringmill trace slow` shows what waited."

      - alert: RingmillShardUnresponsive
        expr: ringmill_shard_stale == 1 and on (job, instance) ringmill_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: shard {{ $labels.shard }} does not answer"
          description: "Its connections and partitions are not served."

      - alert: RingmillFsyncSlow
        expr: histogram_quantile(0.99, rate(ringmill_fsync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: syncs take over a second"
          description: "The disk is overloaded or failing."

      - alert: RingmillProduceSlow
        expr: histogram_quantile(0.99, rate(ringmill_request_duration_seconds_bucket{api="Produce"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the p99 of Produce is over 500 ms"
          description: "`ringmill trace slow --api Produce` names the stage."

      - alert: RingmillRequestsFailing
        expr: |
          rate(ringmill_request_errors_total{api=~"Produce|Fetch",
            code=~"NOT_ENOUGH_REPLICAS.*|REQUEST_TIMED_OUT|KAFKA_STORAGE_ERROR|UNKNOWN_SERVER_ERROR"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.api }} keeps failing with {{ $labels.code }}"
          description: "These errors are the cluster's fault, not the client's."
