# Alert rules to start from. Fit the thresholds to your traffic.
groups:
  - name: corral
    rules:
      - alert: CorralWithoutRedis
        expr: corral_offline == 1 or corral_breaker_open == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is cut off from Redis or from one of its shards"
          description: Requests still succeed, but each instance runs handlers for itself. Expect more load behind the cache.

      - alert: CorralRedisErrors
        expr: rate(corral_redis_errors_total[5m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Redis calls from {{ $labels.instance }} keep failing"
          description: The instance's log has the error. Compare Redis's latency with RedisTimeout.

      - alert: CorralPurgesUndelivered
        expr: corral_purge_backlog > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} holds purges that have not reached Redis"
          description: Other instances may still serve those responses. The purges are lost if this instance stops first.

      - alert: CorralPurgesFailing
        expr: increase(corral_purge_errors_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Purges on {{ $labels.instance }} failed or were not confirmed"
          description: An old response may have been served after a purge was called.

      - alert: CorralRefreshesFailing
        expr: |
          sum by (job, route) (rate(corral_refresh_failures_total[5m]))
            / sum by (job, route) (rate(corral_refreshes_total[5m])) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Most refreshes of {{ $labels.route }} fail"
          description: Clients get old copies for now, and will get errors when the stale windows end.

      - alert: CorralWrongAnswers
        expr: |
          corral_mismatches_total{kind=~"depends-on-client|outdated"}
            unless corral_mismatches_total offset 15m == corral_mismatches_total
        labels:
          severity: critical
        annotations:
          summary: "Copies of {{ $labels.route }} differ from what the handler gives: {{ $labels.kind }}"
          description: The admin page and the instance's log say where, and how to mend it.

      - alert: CorralSavingLittle
        expr: |
          sum by (job, route) (rate(corral_runs_saved_total[15m]))
            / sum by (job, route) (rate(corral_requests_total{reason!~"write|method|skip"}[15m])) < 0.2
          and sum by (job, route) (rate(corral_requests_total{reason!~"write|method|skip"}[15m])) > 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "The cache answers only {{ $value | humanizePercentage }} of {{ $labels.route }}"
          description: Group the route's requests by reason to see why.

      - alert: CorralLongWaits
        expr: histogram_quantile(0.95, sum by (job, route, le) (rate(corral_wait_duration_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests for {{ $labels.route }} wait {{ $value | humanizeDuration }} for a run"
          description: The handler is slow or MaxFills is too low. StaleWhileRevalidate takes refreshes off the request path.
