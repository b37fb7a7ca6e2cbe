groups:
  - name: egressbox
    rules:
      - alert: EgressboxDown
        expr: up{job="egressbox"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: egressbox serve on {{ $labels.instance }} does not answer
          description: Sandboxes still keep to their rules, but nothing is counted and the page cannot answer questions. Start egressbox serve.

      - alert: EgressboxManyBlocks
        expr: sum by (instance) (rate(egressbox_requests_total{decision="blocked"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sandboxes on {{ $labels.instance }} are blocked more than once a second
          description: A command lacks a host that it needs, or is looking for a way out. See egressbox log --blocked.

      # increase() misses the first block of a new domain, so the second half finds series that are new.
      - alert: EgressboxSuspiciousBlock
        expr: |
          increase(egressbox_blocked_total{reason=~"private_address|name_mismatch"}[10m]) > 0
          or
          (egressbox_blocked_total{reason=~"private_address|name_mismatch"} > 0
            unless last_over_time(egressbox_blocked_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} was blocked on {{ $labels.instance }}: {{ $labels.reason }}"
          description: A name led to a private address, or a tunnel named another host than the one allowed. See egressbox log --blocked.

      - alert: EgressboxNameFlood
        expr: sum by (instance) (increase(egressbox_blocked_total{domain="other", reason!~"invalid_host|wrong_token"}[10m])) > 100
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
        expr: sum by (instance) (increase(egressbox_blocked_total{reason="wrong_token"}[10m])) > 5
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
