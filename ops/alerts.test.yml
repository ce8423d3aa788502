# promtool test rules ops/alerts.test.yml
#
# Each check lists what is firing at one moment, so a rule that fires without cause fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service with one hiccup alerts nobody
    interval: 1m
    input_series:
      - series: 'http_requests_total{job="api", method="POST"}'
        values: 0+1000x120
      - series: 'onceward_requests_total{job="api", result="fresh"}'
        values: 0+900x120
      - series: 'onceward_requests_total{job="api", result="reused"}'
        values: 0+1x120
      - series: 'onceward_store_seconds_count{job="api", call="claim"}'
        values: 0+1000x120
      - series: 'onceward_store_errors_total{job="api", call="claim"}'
        values: 0x9 500x110
      - series: 'onceward_alerts_total{job="api", kind="store-unavailable"}'
        values: 0x9 1x110
      - series: 'onceward_store_seconds_bucket{job="api", call="claim", le="0.01"}'
        values: 0+999x120
      - series: 'onceward_store_seconds_bucket{job="api", call="claim", le="1"}'
        values: 0+1000x120
      - series: 'onceward_store_seconds_bucket{job="api", call="claim", le="+Inf"}'
        values: 0+1000x120
      - series: 'onceward_records{job="api", state="parked"}'
        values: 0x120
      - series: 'onceward_records{job="api", state="running"}'
        values: 30x120
      - series: 'onceward_reconciliation_drift{job="api", kind="charged-twice"}'
        values: 0x120
      - series: 'onceward_completer_backlog{job="api"}'
        values: 3x40 0 2x80
      - series: 'onceward_reaper_lag_seconds{job="api"}'
        values: 4x120
      - series: 'onceward_observed_routes{job="api"}'
        values: 0x120
    promql_expr_test:
      - eval_time: 11m
        expr: &firing count by (alertname, job, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 13m
        expr: *firing
        exp_samples: []
      - eval_time: 90m
        expr: *firing
        exp_samples: []

  - name: a parked record pages once for all nodes, from its first moment until it is resolved
    interval: 1m
    input_series:
      - series: 'onceward_alerts_total{job="api", instance="a", kind="parked"}'
        values: 0x4 1x60
      - series: 'onceward_records{job="api", instance="a", state="parked"}'
        values: 0x5 1x40 0x20
      - series: 'onceward_records{job="api", instance="b", state="parked"}'
        values: 0x5 1x40 0x20
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardRecordParked", job="api", severity="page"}', value: 1 }
      - eval_time: 45m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardRecordParked", job="api", severity="page"}', value: 1 }
      - eval_time: 50m
        expr: *firing
        exp_samples: []

  - name: a store that turns read-only pages, though replays still succeed
    interval: 1m
    input_series:
      - series: 'onceward_store_seconds_count{job="api", call="claim"}'
        values: 0+1000x30
      - series: 'onceward_store_errors_total{job="api", call="claim"}'
        values: 0x5 100+100x14 1500x10
      - series: 'onceward_alerts_total{job="api", kind="store-unavailable"}'
        values: 0x5 6+6x14 90x10
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardStoreTakesNoWrites", job="api", severity="page"}', value: 1 }
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardStoreTakesNoWrites", job="api", severity="page"}', value: 1 }
          - { labels: '{alertname="OncewardStoreFailing", job="api", severity="ticket"}', value: 1 }
      - eval_time: 30m
        expr: *firing
        exp_samples: []

  - name: a layer that stops counting, sees no keys or is deployed away pages while writes arrive
    interval: 1m
    input_series:
      - series: 'http_requests_total{job="api", method="POST"}'
        values: 0+60x60
      - series: 'onceward_requests_total{job="api", result="fresh"}'
        values: 0+60x10 600x50
      - series: 'http_requests_total{job="keyless", method="POST"}'
        values: 0+60x60
      - series: 'onceward_requests_total{job="keyless", result="fresh"}'
        values: 0+60x10 600x50
      - series: 'onceward_requests_total{job="keyless", result="unkeyed"}'
        values: 0x10 60+60x50
      - series: 'http_requests_total{job="gone", method="POST"}'
        values: 0+60x60
      - series: 'onceward_requests_total{job="gone", result="fresh"}'
        values: 0+60x10 stale
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: []
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardLayerQuiet", job="api", severity="page"}', value: 1 }
          - { labels: '{alertname="OncewardLayerQuiet", job="keyless", severity="page"}', value: 1 }
          - { labels: '{alertname="OncewardLayerQuiet", job="gone", severity="page"}', value: 1 }

  - name: a quiet night, one stray write, another service and a rollout in observe mode do not page
    interval: 1m
    input_series:
      - series: 'http_requests_total{job="api", method="POST"}'
        values: 0x9 1x80
      - series: 'http_requests_total{job="api", method="GET"}'
        values: 0+60x90
      - series: 'onceward_requests_total{job="api", result="fresh"}'
        values: 0x90
      - series: 'http_requests_total{job="blog", method="POST"}'
        values: 0+60x90
      - series: 'http_requests_total{job="new", method="POST"}'
        values: 0+60x90
      - series: 'onceward_requests_total{job="new", result="fresh"}'
        values: 0x90
      - series: 'onceward_observed_requests_total{job="new", result="fresh"}'
        values: 0+60x90
      - series: 'onceward_observed_routes{job="new"}'
        values: 1x90
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardOnlyObserving", job="new", severity="ticket"}', value: 1 }

  - name: a double charge pages, and other drift waits
    interval: 1m
    input_series:
      - series: 'onceward_reconciliation_drift{job="api", kind="amount-differs"}'
        values: 2x10
      - series: 'onceward_reconciliation_drift{job="api", kind="charged-twice"}'
        values: 0x4 1x5
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardDrift", job="api", severity="ticket"}', value: 1 }
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardDrift", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardChargedTwice", job="api", severity="page"}', value: 1 }

  - name: one event is enough, except for a mismatch, which has to outlast a deploy
    interval: 1m
    input_series:
      - series: 'onceward_alerts_total{job="api", kind="late-result"}'
        values: 0x4 1x60
      - series: 'onceward_alerts_total{job="api", kind="misconfigured"}'
        values: 0x4 1x60
      - series: 'onceward_alerts_total{job="api", kind="write-delayed"}'
        values: 0x4 1x60
      - series: 'onceward_alerts_total{job="api", kind="record-unreadable"}'
        values: 0x4 1x60
      - series: 'onceward_alerts_total{job="api", kind="step-mismatch"}'
        values: 0+1x60
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardLateResult", job="api", severity="page"}', value: 1 }
          - { labels: '{alertname="OncewardRouteMisconfigured", job="api", severity="page"}', value: 1 }
          - { labels: '{alertname="OncewardWriteDelayed", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardRecordUnreadable", job="api", severity="ticket"}', value: 1 }
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardStepMismatch", job="api", severity="ticket"}', value: 1 }

  - name: what builds up slowly opens tickets
    interval: 1m
    input_series:
      - series: 'onceward_records{job="api", state="unknown"}'
        values: 1x90
      - series: 'onceward_store_seconds_bucket{job="api", call="update", le="0.25"}'
        values: 0+950x90
      - series: 'onceward_store_seconds_bucket{job="api", call="update", le="1"}'
        values: 0+1000x90
      - series: 'onceward_store_seconds_bucket{job="api", call="update", le="+Inf"}'
        values: 0+1000x90
      - series: 'onceward_requests_total{job="api", result="fresh"}'
        values: 0+950x90
      - series: 'onceward_requests_total{job="api", result="reused"}'
        values: 0+50x90
      - series: 'onceward_completer_backlog{job="api"}'
        values: 5x90
      - series: 'onceward_reaper_lag_seconds{job="api"}'
        values: 0+60x90
      - series: 'onceward_client_entries_in_doubt{job="api"}'
        values: 2x90
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardUnknownOutcomes", job="api", severity="ticket"}', value: 1 }
      - eval_time: 80m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardUnknownOutcomes", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardStoreSlow", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardKeysReused", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardCompleterBehind", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardReaperBehind", job="api", severity="ticket"}', value: 1 }
          - { labels: '{alertname="OncewardClientInDoubt", job="api", severity="ticket"}', value: 1 }

  - name: one failure of a client's journal opens a ticket, which ends by itself
    interval: 1m
    input_series:
      - series: 'onceward_client_journal_errors_total{job="api"}'
        values: 0x4 1x60
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="OncewardClientJournalFailing", job="api", severity="ticket"}', value: 1 }
      - eval_time: 30m
        expr: *firing
        exp_samples: []
