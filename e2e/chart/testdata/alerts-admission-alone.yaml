rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  # Beside the VPA's updater, only the webhook can tell. A label stays text.
  - interval: 1m
    input_series:
      - series: 'vpa_breaker_lease_renewals_total{job="vpa-breaker-admission", result="renewed"}'
        values: 0+6x10 60x10
      - series: 'vpa_breaker_lease_renewals_total{job="vpa-breaker-admission", result="unhealthy"}'
        values: 0x10 6+6x10
    alert_rule_test:
      - {eval_time: 10m, alertname: VPABreakerLeaseStale, exp_alerts: []}
      - eval_time: 16m
        alertname: VPABreakerLeaseStale
        exp_alerts:
          - exp_labels: {severity: warning, team: "{{ a }}"}
            exp_annotations:
              summary: The VPA webhook has stopped renewing its Lease.
              description: "It is down or unhealthy, so no pod is disrupted. Run: kubectl vpa-breaker doctor"
              runbook_url: https://example.test/r#vpabreakerleasestale
      - {eval_time: 16m, alertname: VPABreakerUpdaterAbsent, exp_alerts: []}
