apiVersion: 1
providers:
  - { name: snapstream, type: file, options: { path: /var/lib/grafana/dashboards } }
