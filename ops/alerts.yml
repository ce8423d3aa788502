# Prometheus rules for onceward. `severity: page` should wake someone; `ticket` can wait for the morning.
# Every node reports the whole store's gauges, so they are combined with max, and counters with sum.
groups:
  - name: onceward-pages
    rules:
      - alert: OncewardRecordParked
        # The counter covers the time until the next count, and nodes that take none.
        expr: |
          max by (job, namespace) (onceward_records{state="parked"}) > 0
          or sum by (job, namespace) (increase(onceward_alerts_total{kind="parked"}[2m])) > 0
        labels: { severity: page }
        annotations:
          summary: A record is parked. Money may have moved, and its caller gets no result until a person resolves it.
          runbook: docs/runbook.md#oncewardrecordparked

      - alert: OncewardStoreTakesNoWrites
        # A share, and not all: one shard may be down, and a read-only store may still serve replays.
        expr: |
          sum by (job, namespace) (rate(onceward_store_errors_total{call=~"claim|update"}[2m]))
          / sum by (job, namespace) (rate(onceward_store_seconds_count{call=~"claim|update"}[2m])) > 0.02
        for: 3m
        labels: { severity: page }
        annotations:
          summary: The store is failing writes, so new requests are refused.
          runbook: docs/runbook.md#oncewardstoretakesnowrites

      - alert: OncewardLayerQuiet
        # Put your own counter of requests, taken outside the layer, in the first line.
        # The last line remembers which jobs had the layer, since a deploy that drops it drops its series too.
        expr: |
          sum by (job) (rate(http_requests_total{method=~"POST|PATCH"}[5m])) > 0
          unless sum by (job) (rate(onceward_requests_total{result!="unkeyed"}[5m])) > 0
          unless sum by (job) (rate(onceward_observed_requests_total[5m])) > 0
          and count by (job) (last_over_time(onceward_requests_total{result="fresh"}[1d]))
        for: 6m
        labels: { severity: page }
        annotations:
          summary: Writes are arriving and the layer protects none of them, so a retry runs twice.
          runbook: docs/runbook.md#oncewardlayerquiet

      - alert: OncewardChargedTwice
        expr: max by (job, namespace) (onceward_reconciliation_drift{kind="charged-twice"}) > 0
        labels: { severity: page }
        annotations:
          summary: The provider's report shows that something was charged twice.
          runbook: docs/runbook.md#oncewardchargedtwice

      - alert: OncewardLateResult
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="late-result"}[15m])) > 0
        labels: { severity: page }
        annotations:
          summary: A handler ended after its record was resolved, and the two may disagree.
          runbook: docs/runbook.md#oncewardlateresult

      - alert: OncewardRouteMisconfigured
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="misconfigured"}[15m])) > 0
        labels: { severity: page }
        annotations:
          summary: A route is set up so that it cannot run.
          runbook: docs/runbook.md#oncewardroutemisconfigured

  - name: onceward-tickets
    rules:
      - alert: OncewardUnknownOutcomes
        expr: max by (job, namespace) (onceward_records{state="unknown"}) > 0
        labels: { severity: ticket }
        annotations:
          summary: A plain route answered 408 or 5xx, and nobody knows whether its work happened.
          runbook: docs/runbook.md#oncewardunknownoutcomes

      - alert: OncewardDrift
        expr: max by (job, namespace, kind) (onceward_reconciliation_drift{kind!="charged-twice"}) > 0
        labels: { severity: ticket }
        annotations:
          summary: The records and the provider's report disagree, or some records could not be checked.
          runbook: docs/runbook.md#oncewarddrift

      - alert: OncewardStoreFailing
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="store-unavailable"}[5m])) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Calls to the store keep failing, and the counts of records may be stale.
          runbook: docs/runbook.md#oncewardstorefailing

      - alert: OncewardStoreSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, namespace, le) (rate(onceward_store_seconds_bucket{call=~"claim|update"}[5m]))) > 0.25
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: The store's p99 is above 250 ms.
          runbook: docs/runbook.md#oncewardstoreslow

      - alert: OncewardWriteDelayed
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="write-delayed"}[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A handler's result could not be written in time, and is held only in a node's memory until it is.
          runbook: docs/runbook.md#oncewardwritedelayed

      - alert: OncewardRecordUnreadable
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="record-unreadable"}[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A node met a record that it cannot read.
          runbook: docs/runbook.md#oncewardrecordunreadable

      - alert: OncewardStepMismatch
        # A rolling deploy causes some, which end with it.
        expr: sum by (job, namespace) (increase(onceward_alerts_total{kind="step-mismatch"}[15m])) > 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Pending records hold steps that the deployed handler does not know.
          runbook: docs/runbook.md#oncewardstepmismatch

      - alert: OncewardKeysReused
        expr: |
          sum by (job, namespace) (rate(onceward_requests_total{result="reused"}[10m]))
          / sum by (job, namespace) (rate(onceward_requests_total[10m])) > 0.01
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: More than 1% of requests bring a known key with another payload.
          runbook: docs/runbook.md#oncewardkeysreused

      - alert: OncewardCompleterBehind
        expr: max by (job, namespace) (onceward_completer_backlog) > 0
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: For an hour there has always been pending work waiting for a completer.
          runbook: docs/runbook.md#oncewardcompleterbehind

      - alert: OncewardReaperBehind
        expr: max by (job, namespace) (onceward_reaper_lag_seconds) > 3600
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Records that expired over an hour ago are still in the store.
          runbook: docs/runbook.md#oncewardreaperbehind

      - alert: OncewardOnlyObserving
        expr: max by (job, namespace) (onceward_observed_routes) > 0
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: Some routes only observe, so their duplicates run again.
          runbook: docs/runbook.md#oncewardonlyobserving

      - alert: OncewardClientInDoubt
        expr: max by (job, api) (onceward_client_entries_in_doubt) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: A client's journal holds requests whose outcome it does not know.
          runbook: docs/runbook.md#oncewardclientindoubt

      - alert: OncewardClientJournalFailing
        expr: sum by (job, api) (increase(onceward_client_journal_errors_total[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A client's journal is failing, so its requests are not sent, or their results are not kept.
          runbook: docs/runbook.md#oncewardclientjournalfailing
