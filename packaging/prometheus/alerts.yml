groups:
  - name: egressbox
    rules:
      - alert: EgressboxDown
        expr: up{job="egressbox"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: egressbox serve on {{ $labels.instance }} does not answer
          description: Sandboxes still keep to their rules, but their blocks are counted only once it is back, and the page cannot answer questions. Start egressbox serve.

      - alert: EgressboxManyBlocks
        expr: sum by (instance) (rate(egressbox_requests_total{decision="blocked"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sandboxes on {{ $labels.instance }} are blocked more than once a second
          description: A command lacks a host that it needs, or is looking for a way out. See egressbox log --blocked.

      # increase() misses a domain's first block, and its first after a restart, so these two go by the time.
      - alert: EgressboxDomainBlocked
        expr: time() - max_over_time(egressbox_last_block_timestamp_seconds{reason!~"private_address|name_mismatch|wrong_token"}[10m]) < 600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.domain }} was blocked on {{ $labels.instance }}: {{ $labels.reason }}"
          description: A command lacks a host that it needs, or wants one that it should not. See egressbox log --blocked.

      - alert: EgressboxSuspiciousBlock
        expr: time() - max_over_time(egressbox_last_block_timestamp_seconds{reason=~"private_address|name_mismatch"}[10m]) < 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} was blocked on {{ $labels.instance }}: {{ $labels.reason }}"
          description: A name led to a private address, or was used inside a tunnel to another host. See egressbox log --blocked.

      # Here and for wrong tokens, the second half finds what was counted before the first scrape.
      - alert: EgressboxNameFlood
        expr: |
          sum by (instance) (increase(egressbox_blocked_total{domain="other", reason!~"invalid_host|wrong_token"}[10m])) > 100
          or
          sum by (instance) (egressbox_blocked_total{domain="other", reason!~"invalid_host|wrong_token"}) > 100
            and on (instance) time() - process_start_time_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: More than 1,000 different names were blocked on {{ $labels.instance }}
          description: A command may be trying to carry data out in look-ups. See egressbox log --blocked.

      - alert: EgressboxQuestionsUnanswered
        expr: sum by (instance) (increase(egressbox_approvals_total{decision="unanswered"}[30m])) > 5
        labels: {severity: info}
        annotations:
          summary: Questions on {{ $labels.instance }} get no answer
          description: Commands fail because nobody answers. Open the page, check the webhook, or allow the hosts.

      - alert: EgressboxEventsDropped
        expr: increase(egressbox_events_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events on {{ $labels.instance }} missed the audit log or the metrics
          description: A run is over the log's rate limit, the disk is full, or serve has stalled. The rules still hold.

      - alert: EgressboxWrongTokens
        expr: |
          sum by (instance) (increase(egressbox_blocked_total{reason="wrong_token"}[10m])) > 5
          or
          sum by (instance) (egressbox_blocked_total{reason="wrong_token"}) > 5
            and on (instance) time() - process_start_time_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: The shared proxy on {{ $labels.instance }} refuses tokens
          description: A client has an old token, or somebody is guessing. The audit lines with the reason wrong_token have the address.

      - alert: EgressboxReloadFailed
        expr: egressbox_settings_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An edit to the settings or the tokens on {{ $labels.instance }} is not in force
          description: What it was to deny is still allowed, and a restart may fail. Standard error names the fault.
