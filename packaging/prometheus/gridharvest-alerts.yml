# The thresholds are starting points: change them to suit your site.
groups:
  - name: gridharvest-daemon
    rules:
      - alert: GridharvestDown
        expr: up{job="gridharvest"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer."
          description: See `systemctl status gridharvest`.

      - alert: GridharvestSourceDown
        expr: gridharvest_source_up == 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.source }} is failing or late, so its site's figures are too low."
          description: See `gridharvest status`.

      - alert: GridharvestRecordsLost
        expr: increase(gridharvest_gaps_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.source }} were gone before they could be harvested."
          description: The table `gaps` has the period.

      - alert: GridharvestRecordsRejected
        expr: increase(gridharvest_rejects_total[1h]) > 0.01 * increase(gridharvest_jobs_added_total[1h])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.source }} cannot be read."
          description: The table `rejects` has the reasons.

      - alert: GridharvestFiguresStale
        expr: gridharvest_figures_up == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The daemon at {{ $labels.instance }} has no site figures, so no alert on a site can fire."
          description: Look for "no new site figures" in its log.

  - name: gridharvest-sites
    rules:
      - alert: GridharvestManyFailures
        expr: |
          sum without (outcome) (gridharvest_queue_ended_jobs{window="1h", outcome="failed"})
          / (sum without (outcome) (gridharvest_queue_ended_jobs{window="1h", outcome!="unknown"}) >= 20)
          > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the last hour's jobs failed in the queue {{ $labels.queue }}
            at {{ $labels.site }}.
          description: The view `failures_daily` has hosts and reasons.

      - alert: GridharvestLongWaits
        expr: |
          (
            gridharvest_queue_wait_seconds{window="1d", percentile="50", since="eligibility"}
            or ignoring (since) gridharvest_queue_wait_seconds{window="1d", percentile="50", since="submission"}
          ) > 12 * 3600
          and ignoring (percentile, since) sum without (outcome) (gridharvest_queue_ended_jobs{window="1d"}) >= 20
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            The last day's median job waited {{ $value | humanizeDuration }} in the queue {{ $labels.queue }}
            at {{ $labels.site }}.
          description: The view `waits_daily` has the history.

      - alert: GridharvestSiteSilent
        expr: |
          sum without (queue, outcome, window) (gridharvest_queue_ended_jobs{window="1d"}) == 0
          and sum without (queue, outcome, window) (gridharvest_queue_ended_jobs{window="30d"}) >= 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No job has ended at {{ $labels.site }} for a day."
          description: The site is down, or its records no longer reach the source.

      - alert: GridharvestBlackHole
        expr: gridharvest_host_black_hole_jobs > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} at {{ $labels.site }} has failed {{ $value }} jobs as soon as they started."
          description: Drain the host. `gridharvest perf --findings` has the times.

      - alert: GridharvestSlowHost
        expr: gridharvest_host_slow_speed_ratio < 0.85
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} at {{ $labels.site }} runs at {{ $value | humanizePercentage }} of its peers' speed."
          description: See `gridharvest perf --findings`.

      - alert: GridharvestForecastsMiss
        expr: gridharvest_forecast_coverage_ratio{window="1d"} < 0.5
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the last day's 80% intervals held at {{ $labels.site }}."
          description: The view `forecasts` has the jobs, and `gridharvest validate` says what the site's model lacks.
