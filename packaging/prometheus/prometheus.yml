# Scrapes egressbox serve. Run it as it is, or copy the two entries into your own file:
#   prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: egressbox
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:7391"]
