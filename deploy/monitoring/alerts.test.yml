rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'snapstream_er_consumer_delay_seconds{group="slow"}', values: 431900+60x5 }
      - { series: 'snapstream_er_consumer_delay_seconds{group="quick"}', values: 3x5 }
      - { series: snapstream_expired_records_total, values: 7x20 }
    alert_rule_test:
      - { eval_time: 1m, alertname: SnapstreamErConsumerNearCompaction, exp_alerts: [] }
      - eval_time: 3m
        alertname: SnapstreamErConsumerNearCompaction
        exp_alerts:
          - exp_labels: { severity: critical, group: slow }
            exp_annotations: { summary: The group slow will soon miss probes to compaction. }
      - eval_time: 1m
        alertname: SnapstreamRecordsExpired
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Retention removed entities before a worker read them. }
      - { eval_time: 18m, alertname: SnapstreamRecordsExpired, exp_alerts: [] }
  - interval: 1m
    input_series:
      - { series: 'snapstream_refreshes_total{kind="full",outcome="failed"}', values: _x9 1x110 2x10 }
      - { series: 'snapstream_refreshes_total{kind="light",outcome="published"}', values: 1x130 }
    alert_rule_test:
      - { eval_time: 5m, alertname: SnapstreamRefreshesFailing, exp_alerts: [] }
      - eval_time: 11m
        alertname: SnapstreamRefreshesFailing
        exp_alerts: &failing
          - exp_labels: { severity: warning }
            exp_annotations: { summary: A refresh failed; see the trainer's log. }
      - { eval_time: 90m, alertname: SnapstreamRefreshesFailing, exp_alerts: [] }
      - { eval_time: 125m, alertname: SnapstreamRefreshesFailing, exp_alerts: *failing }
