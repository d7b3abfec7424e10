groups:
  - name: snapstream
    rules:
      - alert: SnapstreamNoWorker
        expr: absent(snapstream_batch_seconds_count)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: No worker is reporting. }
      - alert: SnapstreamNoTrainer
        expr: absent(snapstream_training)
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "No trainer is reporting, so moves and erasures wait." }
      - alert: SnapstreamNoResolver
        expr: absent(snapstream_resolver_waiting_records)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No resolver is reporting, so `resolved` stands still." }
      - alert: SnapstreamResolverNotLearning
        expr: increase(snapstream_resolver_rounds_total{outcome="failed"}[1h]) > 0
        labels: { severity: warning }
        annotations: { summary: A round of learning failed; see the resolver's log. }
      - alert: SnapstreamFallingBehind
        expr: sum by (topic) (snapstream_lag_records) > 100000 and sum by (topic) (deriv(snapstream_lag_records[10m])) >= 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The lag on {{ $labels.topic }} is large and not shrinking." }
      - alert: SnapstreamRecordsExpired
        expr: >-
          increase(snapstream_expired_records_total[15m]) > 0
          or (snapstream_expired_records_total > 0 unless snapstream_expired_records_total offset 15m)
        labels: { severity: critical }
        annotations: { summary: Retention removed entities before a worker read them. }
      - alert: SnapstreamManyRefusals
        expr: >-
          sum(rate(snapstream_refusals_total[5m]))
          / sum(rate(snapstream_records_in_total{topic=~"entities|edges|verdicts"}[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Over 1% of the input is refused; see `snapstream tail dlq`. }
      - alert: SnapstreamModelsDisagree
        expr: count(count by (version) (snapstream_model_info)) > 1
        for: 10m
        labels: { severity: critical }
        annotations: { summary: A service cannot load the live model; see its log. }
      - alert: SnapstreamRefreshesFailing
        # A series that starts at 1 shows no increase, so its appearance counts too.
        expr: >-
          sum(increase(snapstream_refreshes_total{outcome="failed"}[1h])) > 0
          or sum(snapstream_refreshes_total{outcome="failed"} unless snapstream_refreshes_total offset 1h) > 0
        labels: { severity: warning }
        annotations: { summary: A refresh failed; see the trainer's log. }
      - alert: SnapstreamHotCommunity
        expr: avg(snapstream_largest_community_ratio) > 0.5
        for: 30m
        labels: { severity: warning }
        annotations: { summary: One community takes over half of the arrivals. }
      - alert: SnapstreamErConsumerNearCompaction
        # Five of the seven days of min.compaction.lag.ms.
        expr: snapstream_er_consumer_delay_seconds > 5 * 86400
        labels: { severity: critical }
        annotations: { summary: "The group {{ $labels.group }} will soon miss probes to compaction." }
