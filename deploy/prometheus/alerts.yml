# Give the instances of each configuration a job of their own. It may have any name.
groups:
  - name: stream-ecos
    rules:
      - alert: StreamEcosDown
        # A target is ours if it has ever exported our metrics, or if its job's name says so.
        expr: >
          (up == 0 and on (job, instance) last_over_time(stream_ecos_build_info[7d]))
          or up{job=~".*stream-ecos.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer scrapes.
          action: Read its last log line, which names the cause of a deliberate stop and the way out.

      - alert: StreamEcosAbsent
        # Service discovery drops the target of a pod that has gone, and then there is no `up` to be 0.
        expr: >
          count by (job, model) (last_over_time(stream_ecos_model_info[1d]))
          unless count by (job, model) (last_over_time(stream_ecos_model_info[1d]) and on (job, instance) up)
          or absent(last_over_time(stream_ecos_build_info[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target for {{ or $labels.model "any daemon" }}.
          action: >-
            Check that the daemon is deployed, and that Prometheus discovers it. If it was retired on purpose,
            silence this for a day.

      - alert: StreamEcosStalled
        expr: stream_ecos_heartbeat_age_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The consume loop has stopped turning.
          action: Check that the state store answers, then restart the daemon. It resumes from its checkpoint.

      - alert: StreamEcosBrokerUnreachable
        expr: >
          stream_ecos_state{state="connecting"} == 1
          unless on (job, instance) stream_ecos_problem{kind="missing_topic"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon is not in touch with Kafka.
          action: Run `stream-ecos check` with its settings. It recovers by itself once the broker is back.

      - alert: StreamEcosTopicMissing
        expr: stream_ecos_problem{kind="missing_topic"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker answers, but does not have the daemon's topic.
          action: Create the topic, or correct --topic. The live page names the one that is missing.

      - alert: StreamEcosReadingHeldUp
        expr: stream_ecos_problem{kind=~"registry|leaderless"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Records are not being read, because
            {{ if eq $labels.kind "registry" }}the Schema Registry does not answer{{ else }}partitions have no leader{{ end }}.
          action: Bring that service back. No record is lost, and the daemon goes on by itself.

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
          action: Give the waiting rows more room, or shorten labels.horizon_seconds.

      - alert: StreamEcosPendingStoreFilling
        expr: stream_ecos_waiting_fill > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The rows that wait for labels have used four fifths of their room.
          action: Give them more room, or shorten labels.horizon_seconds, before rows are dropped.

      - alert: StreamEcosLabelsUnjoined
        expr: stream_ecos_problem{kind=~"labels_unjoined|ids"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Late labels are not meeting their rows. The likely cause is {{ or $labels.reason $labels.kind }}.
          action: The live page and /status give the cure. The labels are among the dead letters, and can be sent again.

      - alert: StreamEcosLabelsStopped
        expr: stream_ecos_problem{kind=~"labels_stopped|no_labels"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rows come without any labels, so nothing is learned. The likely cause is {{ or $labels.reason $labels.kind }}.
          action: Check the labels' producer, and that records.label_field still names their field.

      - alert: StreamEcosOneClass
        expr: stream_ecos_problem{kind="one_class"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Every label so far has been the same, so every answer is too.
          action: If only positives are labelled, set labels.default and labels.wait_seconds.

      - alert: StreamEcosKeysDoingBadly
        expr: sum by (job) (stream_ecos_bad_keys) / sum by (job) (stream_ecos_judged_keys) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the keys that have enough rows to judge are doing badly."
          action: The live page and GET /keys list the worst first. Look at the records of those keys.

      - alert: StreamEcosManyAnomalies
        expr: >
          rate(stream_ecos_anomalies_total[5m]) / rate(stream_ecos_rows_judged_total[5m])
          > ignoring (name) 10 * stream_ecos_parameter{name="false_alarm_rate"}
          and increase(stream_ecos_anomalies_total[5m]) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the rows are anomalies, which is over ten times the set rate."
          action: The live page lists the latest anomalies, with the fields that are out of place.

      - alert: StreamEcosDrift
        expr: increase(stream_ecos_drift_alarms_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: The stream has drifted. The kind of change is {{ $labels.kind }}.
          action: The live page and the log name the field. If the change is a fault upstream, mend it there.

      - alert: StreamEcosNoBetterThanGuessing
        # A model can rank a rare class well and yet never predict it, which kappa alone would call chance.
        expr: >
          (avg_over_time(stream_ecos_kappa[15m]) < 0.02 unless avg_over_time(stream_ecos_roc_auc[15m]) > 0.55)
          or avg_over_time(stream_ecos_r_squared[15m]) < 0.02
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
