# Give each topic's instances a job of their own, whose name holds "stream-ecos".
groups:
  - name: stream-ecos
    rules:
      - alert: StreamEcosDown
        expr: up{job=~".*stream-ecos.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer scrapes.
          action: Read its last log line, which names the cause of a deliberate stop and the way out.

      - alert: StreamEcosStalled
        expr: stream_ecos_heartbeat_age_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The consume loop has stopped turning.
          action: Check that the state store answers, then restart the daemon. It resumes from its checkpoint.

      - alert: StreamEcosBrokerUnreachable
        expr: stream_ecos_state{state="connecting"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon is not in touch with Kafka.
          action: Run `stream-ecos check` with its settings. It recovers by itself once the broker is back.

      - alert: StreamEcosAllStandingBy
        expr: min by (job) (stream_ecos_state{state="standby"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: None of the job's instances has a partition.
          action: Check that the topic exists, and that no other consumer uses the daemon's group.

      - alert: StreamEcosCheckpointOverdue
        expr: stream_ecos_unsaved_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records have waited more than 15 minutes for a checkpoint.
          action: Check the state store, and that the output topics accept writes.

      - alert: StreamEcosLagGrowing
        expr: stream_ecos_consumer_lag > 1000 and deriv(stream_ecos_consumer_lag[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Records come faster than they are learned.
          action: Send rows in batches, lower the node budget or, with a model per key, add instances.

      - alert: StreamEcosDeadLetters
        expr: >
          sum without (outcome) (rate(stream_ecos_records_total{outcome="dead_letter"}[5m]))
          / sum without (outcome) (rate(stream_ecos_records_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the records cannot be used.
          action: Read the reasons on the live page or in the dead letters' headers, and fix the producer.

      - alert: StreamEcosPendingStoreFull
        expr: increase(stream_ecos_unjoined_total{reason="dropped"}[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rows are dropped before their labels can come.
          action: Give the pending store more room, or shorten the horizon for late labels.

      - alert: StreamEcosNoBetterThanGuessing
        expr: >
          avg_over_time(stream_ecos_kappa[15m]) < 0.02 or avg_over_time(stream_ecos_r_squared[15m]) < 0.02
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The predictions are no better than chance, or than the mean.
          action: Check that labels belong to their rows, and try `stream-ecos evaluate` on a sample.

      - alert: StreamEcosAccuracyDropped
        expr: avg_over_time(stream_ecos_accuracy[10m]) < avg_over_time(stream_ecos_accuracy[1d]) - 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Accuracy is 10 points below the day's average, and not recovering.
          action: Look for a change upstream. If bad labels were learned, use `stream-ecos rollback`.

      - alert: StreamEcosOptimisationFailing
        expr: increase(stream_ecos_optimisations_total{result="failed"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: GA runs keep failing. Learning goes on with the present parameters.
          action: Read the reason in the log, then give the worker more time or memory, or a smaller window.
