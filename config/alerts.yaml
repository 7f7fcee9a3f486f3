# Prometheus alert rules, for a scrape job named cluster-gateway. Adjust the thresholds to your site.
groups:
  - name: cluster-gateway
    rules:
      - alert: GatewayReplicaDown
        expr: up{job="cluster-gateway"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scraper's token."

      - alert: GatewayHasNoLeader
        expr: max(cluster_gateway_leader) == 0
        for: 1m
        annotations:
          summary: No replica starts or stops members. Look at the database.

      - alert: GatewayApiErrors
        expr: |
          sum(rate(cluster_gateway_request_seconds_count{status="5xx"}[5m]))
            / sum(rate(cluster_gateway_request_seconds_count[5m])) > 0.05
        for: 5m
        annotations:
          summary: More than 5% of requests fail.

      - alert: GatewayApiSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(cluster_gateway_request_seconds_bucket[5m]))) > 1
        for: 10m
        annotations:
          summary: One request in a hundred takes over a second.

      - alert: GatewayReconcileLag
        expr: histogram_quantile(0.9, sum by (le) (rate(cluster_gateway_reconcile_lag_seconds_bucket[5m]))) > 2
        for: 10m
        annotations:
          summary: The gateway is slow to act on changes.

      - alert: ClusterMembersFailing
        expr: sum by (backend, reason) (increase(cluster_gateway_failures_total{role!="driver"}[15m])) > 10
        annotations:
          summary: "Members on {{ $labels.backend }} keep failing with {{ $labels.reason }}."

      - alert: ClustersSlowToStart
        expr: |
          histogram_quantile(0.9, sum by (le, backend)
            (rate(cluster_gateway_start_seconds_bucket{role="scheduler"}[30m]))) > 120
        for: 15m
        annotations:
          summary: "Schedulers on {{ $labels.backend }} take over two minutes to start."

      - alert: ClustersStuckStopping
        expr: max by (backend) (min_over_time(cluster_gateway_clusters{state="stopping"}[30m])) > 0
        for: 30m
        annotations:
          summary: "{{ $labels.backend }} does not let clusters end."

      - alert: GatewayLoginFailures
        expr: sum(increase(cluster_gateway_login_failures_total[15m])) > 100
        annotations:
          summary: Many logins fail. The log names the addresses that are throttled.
