groups:
  - name: stagehost
    rules:
      - alert: StagehostHasNoLeader
        expr: max by (name) (leader_election_master_status{job="stagehost"}) == 0 or absent(leader_election_master_status{job="stagehost"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds Lease {{ $labels.name }}, so its objects get no passes.
      - alert: StagehostPluginNotReady
        expr: max by (plugin, reason) (stagehost_plugin_ready == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} is not ready, with reason {{ $labels.reason }}.
      - alert: StagehostPullFailing
        expr: max by (plugin, reason) (stagehost_plugin_pulled == 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The source of plugin {{ $labels.plugin }} cannot be used, with reason {{ $labels.reason }}.
      - alert: StagehostPluginCrashing
        expr: sum by (plugin, type, reason) (rate(stagehost_plugin_faults_total[20m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} keeps failing on {{ $labels.type }}, with reason {{ $labels.reason }}.
      - alert: StagehostObjectsFailing
        expr: sum by (type) (stagehost_objects{outcome=~"retry|stop"}) / sum by (type) (stagehost_objects) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The last pass failed for {{ $value | humanizePercentage }} of {{ $labels.type }}.
      - alert: StagehostQueueIsSlow
        expr: histogram_quantile(0.9, sum by (name, le) (rate(workqueue_queue_duration_seconds_bucket{job="stagehost"}[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects of {{ $labels.name }} wait over a minute for a worker.
      - alert: StagehostGuestMemoryIsTight
        expr: avg_over_time(stagehost_guest_memory_bytes[10m]) / stagehost_guest_memory_budget_bytes > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Running passes hold {{ $value | humanizePercentage }} of --memory-budget.
      - alert: StagehostCacheBudgetIsSpent
        expr: sum by (type, plugin) (rate(stagehost_host_call_errors_total{reason="OverBudget"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} reads more than --cache-budget has room for.
