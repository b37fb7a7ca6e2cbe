# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: ordinary use raises only the note of a block
    interval: 1m
    input_series:
      - {series: 'up{job="egressbox", instance="a"}', values: 1x30}
      - {series: 'egressbox_requests_total{instance="a", via="connect", decision="allowed"}', values: 0+9000x30}
      - {series: 'egressbox_requests_total{instance="a", via="connect", decision="blocked"}', values: 0+2x30}
      - {series: 'egressbox_blocked_total{instance="a", domain="example.com", reason="not_listed"}', values: 0+2x30}
      - {series: 'egressbox_blocked_total{instance="a", domain="example.org", reason="name_mismatch"}', values: 1x30}
      - {series: 'egressbox_last_block_timestamp_seconds{instance="a", domain="example.com", reason="not_listed"}', values: 0+60x30}
      - {series: 'egressbox_last_block_timestamp_seconds{instance="a", domain="example.org", reason="name_mismatch"}', values: 1x30}
      - {series: 'egressbox_approvals_total{instance="a", kind="network", decision="once"}', values: 0+1x30}
      - {series: 'egressbox_events_dropped_total{instance="a"}', values: 7x30}
      - {series: 'egressbox_blocked_total{instance="a", domain="other", reason="wrong_token"}', values: 0x20 2x10}
      - {series: 'egressbox_settings_stale{instance="a"}', values: 0x10 1x5 0x15}
    promql_expr_test:
      - expr: count by (alertname, domain) (ALERTS)
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="EgressboxDomainBlocked", domain="example.com"}', value: 1}

  - name: each alert fires
    interval: 1m
    input_series:
      - {series: 'up{job="egressbox", instance="a"}', values: 0x30}
      - {series: 'egressbox_requests_total{instance="a", via="dns", decision="blocked"}', values: 0+600x30}
      - {series: 'egressbox_blocked_total{instance="a", domain="other", reason="not_listed"}', values: 0+600x30}
      - {series: 'egressbox_last_block_timestamp_seconds{instance="a", domain="example.org", reason="name_mismatch"}', values: _x22 1320x8}
      - {series: 'egressbox_approvals_total{instance="a", kind="network", decision="unanswered"}', values: 0+1x30}
      - {series: 'egressbox_events_dropped_total{instance="a"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="EgressboxDown"}', value: 1}
          - {labels: '{alertname="EgressboxManyBlocks"}', value: 1}
          - {labels: '{alertname="EgressboxSuspiciousBlock"}', value: 1}
          - {labels: '{alertname="EgressboxNameFlood"}', value: 1}
          - {labels: '{alertname="EgressboxQuestionsUnanswered"}', value: 1}
          - {labels: '{alertname="EgressboxEventsDropped"}', value: 1}

  - name: wrong tokens are no flood of names, and a failed reload stays an alert
    interval: 1m
    input_series:
      - {series: 'egressbox_blocked_total{instance="a", domain="other", reason="wrong_token"}', values: 0x20 500x10}
      - {series: 'egressbox_settings_stale{instance="a"}', values: 0 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="EgressboxWrongTokens"}', value: 1}
          - {labels: '{alertname="EgressboxReloadFailed"}', value: 1}

  - name: a restart that brings the same counts again alerts for ten minutes
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x19 1200x20}
      - {series: 'egressbox_blocked_total{instance="a", domain="other", reason="not_listed"}', values: 500x40}
      - {series: 'egressbox_blocked_total{instance="a", domain="other", reason="wrong_token"}', values: 9x40}
      - {series: 'egressbox_last_block_timestamp_seconds{instance="a", domain="example.org", reason="private_address"}', values: 1x19 1200x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="EgressboxSuspiciousBlock"}', value: 1}
          - {labels: '{alertname="EgressboxNameFlood"}', value: 1}
          - {labels: '{alertname="EgressboxWrongTokens"}', value: 1}
      - {expr: ALERTS, eval_time: 35m, exp_samples: []}
