global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: snapstream-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 9100 }]
  - job_name: snapstream-trainer
    static_configs: [{ targets: ["trainer:9100"] }]
  - job_name: snapstream-matcher
    dns_sd_configs: [{ names: [matcher], type: A, port: 9100 }]
  - job_name: snapstream-resolver
    static_configs: [{ targets: ["resolver:9100"] }]
  - job_name: snapstream-linker
    dns_sd_configs: [{ names: [linker], type: A, port: 9100 }]
  - job_name: snapstream-follower
    dns_sd_configs: [{ names: [follower], type: A, port: 9100 }]
