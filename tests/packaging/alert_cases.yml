# For `promtool test rules`. Each case has a series that must fire and others, close to it, that must not.
rule_files: [../../packaging/prometheus/gridharvest-alerts.yml]
tests:
  - name: the daemon
    interval: 1m
    input_series:
      - {series: 'up{job="gridharvest", instance="dead"}', values: 0x40}
      - {series: 'up{job="gridharvest", instance="restarted"}', values: 1x35 0x5}
      - {series: 'up{job="node", instance="other"}', values: 0x40}
      - {series: 'gridharvest_source_up{source="gone"}', values: 0x40}
      - {series: 'gridharvest_source_up{source="blip"}', values: 1x30 0x10}
      - {series: 'gridharvest_figures_up{instance="stale"}', values: 0x40}
      - {series: 'gridharvest_figures_up{instance="starting"}', values: _x30 0x10}
      - {series: 'gridharvest_gaps_total{source="lossy"}', values: 0x20 1x20}
      - {series: 'gridharvest_gaps_total{source="restarted"}', values: 3x20 0x20}
      - {series: 'gridharvest_rejects_total{source="garbled"}', values: 0+2x40}
      - {series: 'gridharvest_jobs_added_total{source="garbled"}', values: 0+100x40}
      - {series: 'gridharvest_rejects_total{source="fine"}', values: 0+2x40}
      - {series: 'gridharvest_jobs_added_total{source="fine"}', values: 0+1000x40}
    promql_expr_test:
      - expr: count by (alertname, instance, source) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="GridharvestDown", instance="dead"}', value: 1}
          - {labels: '{alertname="GridharvestSourceDown", source="gone"}', value: 1}
          - {labels: '{alertname="GridharvestFiguresStale", instance="stale"}', value: 1}
          - {labels: '{alertname="GridharvestRecordsLost", source="lossy"}', value: 1}
          - {labels: '{alertname="GridharvestRecordsRejected", source="garbled"}', value: 1}

  - name: failures, where unknown outcomes are no successes
    interval: 1m
    input_series:
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="bad", window="1h", outcome="failed"}', values: 30x20}
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="bad", window="1h", outcome="completed"}', values: 10x20}
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="bad", window="1h", outcome="unknown"}', values: 900x20}
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="few", window="1h", outcome="failed"}', values: 19x20}
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="ok", window="1h", outcome="failed"}', values: 30x20}
      - {series: 'gridharvest_queue_ended_jobs{site="n", queue="ok", window="1h", outcome="completed"}', values: 70x20}
    alert_rule_test:
      - alertname: GridharvestManyFailures
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, site: "n", queue: bad, window: 1h}
            exp_annotations:
              summary: 75% of the last hour's jobs failed in the queue bad at n.
              description: The view `failures_daily` has hosts and reasons.

  - name: waits, from eligibility where that is known
    interval: 1m
    input_series:
      - {series: 'gridharvest_queue_wait_seconds{queue="full", window="1d", percentile="50", since="eligibility"}', values: 50000x70}
      - {series: 'gridharvest_queue_wait_seconds{queue="full", window="1d", percentile="50", since="submission"}', values: 60000x70}
      - {series: 'gridharvest_queue_wait_seconds{queue="held", window="1d", percentile="50", since="eligibility"}', values: 60x70}
      - {series: 'gridharvest_queue_wait_seconds{queue="held", window="1d", percentile="50", since="submission"}', values: 60000x70}
      - {series: 'gridharvest_queue_wait_seconds{queue="plain", window="1d", percentile="50", since="submission"}', values: 60000x70}
      - {series: 'gridharvest_queue_wait_seconds{queue="few", window="1d", percentile="50", since="submission"}', values: 60000x70}
      - {series: 'gridharvest_queue_ended_jobs{queue="full", window="1d", outcome="completed"}', values: 20x70}
      - {series: 'gridharvest_queue_ended_jobs{queue="held", window="1d", outcome="completed"}', values: 20x70}
      - {series: 'gridharvest_queue_ended_jobs{queue="plain", window="1d", outcome="completed"}', values: 20x70}
      - {series: 'gridharvest_queue_ended_jobs{queue="few", window="1d", outcome="completed"}', values: 19x70}
    promql_expr_test:
      - expr: count by (alertname, queue, since) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="GridharvestLongWaits", queue="full", since="eligibility"}', value: 1}
          - {labels: '{alertname="GridharvestLongWaits", queue="plain", since="submission"}', value: 1}

  - name: silent sites and bad hosts
    interval: 1m
    input_series:
      - {series: 'gridharvest_queue_ended_jobs{site="silent", window="1d"}', values: 0x70}
      - {series: 'gridharvest_queue_ended_jobs{site="silent", window="30d"}', values: 5000x70}
      - {series: 'gridharvest_queue_ended_jobs{site="small", window="1d"}', values: 0x70}
      - {series: 'gridharvest_queue_ended_jobs{site="small", window="30d"}', values: 50x70}
      - {series: 'gridharvest_queue_ended_jobs{site="busy", window="1d"}', values: 1x70}
      - {series: 'gridharvest_queue_ended_jobs{site="busy", window="30d"}', values: 5000x70}
      - {series: 'gridharvest_host_black_hole_jobs{site="busy", host="n1"}', values: 40x70}
      - {series: 'gridharvest_host_slow_speed_ratio{site="busy", host="n2"}', values: 0.6x70}
      - {series: 'gridharvest_host_slow_speed_ratio{site="busy", host="n3"}', values: 0.89x70}
    promql_expr_test:
      - expr: count by (alertname, site, host) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="GridharvestSiteSilent", site="silent"}', value: 1}
          - {labels: '{alertname="GridharvestBlackHole", site="busy", host="n1"}', value: 1}
          - {labels: '{alertname="GridharvestSlowHost", site="busy", host="n2"}', value: 1}

  - name: forecasts that keep missing
    interval: 1m
    input_series:
      - {series: 'gridharvest_forecast_coverage_ratio{site="poor", window="1d"}', values: 0.4x190}
      - {series: 'gridharvest_forecast_coverage_ratio{site="lately", window="1d"}', values: 0.8x60 0.4x130}
      - {series: 'gridharvest_forecast_coverage_ratio{site="mended", window="1d"}', values: 0.7x190}
      - {series: 'gridharvest_forecast_coverage_ratio{site="mended", window="7d"}', values: 0.4x190}
    promql_expr_test:
      - expr: count by (alertname, site) (ALERTS{alertstate="firing"})
        eval_time: 190m
        exp_samples:
          - {labels: '{alertname="GridharvestForecastsMiss", site="poor"}', value: 1}
