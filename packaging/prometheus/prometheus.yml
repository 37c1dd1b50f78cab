# A whole configuration for a Prometheus on the daemon's host. Or add these entries to the one that you have.
rule_files:
  - gridharvest-alerts.yml

scrape_configs:
  # The alert GridharvestDown goes by this name.
  - job_name: gridharvest
    scrape_interval: 1m
    static_configs:
      - targets: ["127.0.0.1:9477"]
