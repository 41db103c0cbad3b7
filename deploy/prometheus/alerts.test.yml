# Each alert fires for the job that is in trouble, and for none of those that only look like it.
rule_files:
  - alerts.yml

tests:
  - name: StreamEcosDown
    interval: 1m
    input_series:
      - {series: 'up{job="stream-ecos"}', values: 1 0x5}
      - {series: 'up{job="stream-ecos-restarting"}', values: 1x3 0 0}
      - {series: 'up{job="another-program"}', values: 0x5}
      - {series: 'up{job="pods", instance="ours"}', values: 1 0x5}
      - {series: 'up{job="pods", instance="theirs"}', values: 1 0x5}
      - {series: 'stream_ecos_build_info{job="pods", instance="ours"}', values: 1 stale}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosDown", alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="stream-ecos"}', value: 1}
          - {labels: '{job="pods"}', value: 1}

  - name: StreamEcosAbsent
    interval: 1m
    input_series:
      - {series: 'stream_ecos_build_info{job="gone", instance="a"}', values: 1 stale}
      - {series: 'stream_ecos_model_info{job="gone", instance="a", model="m"}', values: 1 stale}
      - {series: 'up{job="gone", instance="a"}', values: 1 stale}
      - {series: 'up{job="gone", instance="another-program"}', values: 1x20}
      - {series: 'stream_ecos_model_info{job="down", instance="a", model="m"}', values: 1 stale}
      - {series: 'up{job="down", instance="a"}', values: 1 0x20}
      - {series: 'stream_ecos_model_info{job="moved", instance="a", model="m"}', values: 1 stale}
      - {series: 'stream_ecos_model_info{job="moved", instance="b", model="m"}', values: _ _ 1x18}
      - {series: 'up{job="moved", instance="b"}', values: _ _ 1x18}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosAbsent", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="gone"}', value: 1}

  - name: StreamEcosAbsent, if no daemon was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="another-program"}', values: 1x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosAbsent", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{}', value: 1}

  - name: StreamEcosStalled
    interval: 1m
    input_series:
      - {series: 'stream_ecos_heartbeat_age_seconds{job="stuck"}', values: 0+60x6}
      - {series: 'stream_ecos_heartbeat_age_seconds{job="idle"}', values: 0.1x6}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosStalled", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{job="stuck"}', value: 1}

  - name: StreamEcosBrokerUnreachable
    interval: 1m
    input_series:
      - {series: 'stream_ecos_state{job="cut-off", state="connecting"}', values: 0 1x8}
      - {series: 'stream_ecos_state{job="back", state="connecting"}', values: 1x3 0x5}
      - {series: 'stream_ecos_state{job="no-topic", state="connecting"}', values: 1x8}
      - {series: 'stream_ecos_problem{job="no-topic", kind="missing_topic"}', values: 1x8}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosBrokerUnreachable", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="cut-off"}', value: 1}

  - name: StreamEcosTopicMissing
    interval: 1m
    input_series:
      - {series: 'stream_ecos_problem{job="no-topic", kind="missing_topic"}', values: 1x8}
      - {series: 'stream_ecos_problem{job="cut-off", kind="missing_topic"}', values: 0x8}
      - {series: 'stream_ecos_problem{job="cut-off", kind="broker"}', values: 1x8}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosTopicMissing", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="no-topic"}', value: 1}

  - name: StreamEcosReadingHeldUp
    interval: 1m
    input_series:
      - {series: 'stream_ecos_problem{job="registry", kind="registry"}', values: 1x8}
      - {series: 'stream_ecos_problem{job="leader", kind="leaderless"}', values: 1x8}
      - {series: 'stream_ecos_problem{job="election", kind="leaderless"}', values: 0x6 1 1}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosReadingHeldUp", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="registry"}', value: 1}
          - {labels: '{job="leader"}', value: 1}

  - name: StreamEcosAllStandingBy
    interval: 1m
    input_series:
      - {series: 'stream_ecos_state{job="nobody", instance="a", state="standby"}', values: 1x8}
      - {series: 'stream_ecos_state{job="nobody", instance="b", state="standby"}', values: 1x8}
      - {series: 'stream_ecos_state{job="one-learns", instance="a", state="standby"}', values: 0x8}
      - {series: 'stream_ecos_state{job="one-learns", instance="b", state="standby"}', values: 1x8}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosAllStandingBy", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="nobody"}', value: 1}

  - name: StreamEcosCheckpointOverdue
    interval: 1m
    input_series:
      - {series: 'stream_ecos_unsaved_seconds{job="unsaved"}', values: 0+60x25}
      - {series: 'stream_ecos_unsaved_seconds{job="idle"}', values: 0x25}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosCheckpointOverdue", alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{job="unsaved"}', value: 1}

  - name: StreamEcosLagGrowing
    interval: 1m
    input_series:
      - {series: 'stream_ecos_consumer_lag{job="losing"}', values: 2000+500x20}
      - {series: 'stream_ecos_consumer_lag{job="catching-up"}', values: 90000-500x20}
      - {series: 'stream_ecos_consumer_lag{job="small"}', values: 0+5x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosLagGrowing", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="losing"}', value: 1}

  - name: StreamEcosDeadLetters
    interval: 1m
    input_series:
      - {series: 'stream_ecos_records_total{job="a-tenth", outcome="learned"}', values: 0+90x20}
      - {series: 'stream_ecos_records_total{job="a-tenth", outcome="dead_letter"}', values: 0+10x20}
      - {series: 'stream_ecos_records_total{job="a-hundredth", outcome="learned"}', values: 0+99x20}
      - {series: 'stream_ecos_records_total{job="a-hundredth", outcome="dead_letter"}', values: 0+1x20}
      - {series: 'stream_ecos_records_total{job="idle", outcome="dead_letter"}', values: 7x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosDeadLetters", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="a-tenth"}', value: 1}

  - name: StreamEcosPendingStoreFull
    interval: 1m
    input_series:
      - {series: 'stream_ecos_unjoined_total{job="full", reason="dropped"}', values: 0+5x15}
      - {series: 'stream_ecos_unjoined_total{job="roomy", reason="dropped"}', values: 0x15}
      - {series: 'stream_ecos_unjoined_total{job="roomy", reason="expired"}', values: 0+5x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosPendingStoreFull", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{job="full"}', value: 1}

  - name: StreamEcosPendingStoreFilling
    interval: 1m
    input_series:
      - {series: 'stream_ecos_waiting_fill{job="filling"}', values: 0.85x20}
      - {series: 'stream_ecos_waiting_fill{job="roomy"}', values: 0.5x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosPendingStoreFilling", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="filling"}', value: 1}

  - name: StreamEcosLabelsUnjoined
    interval: 1m
    input_series:
      - {series: 'stream_ecos_problem{job="late", kind="labels_unjoined", reason="too_late"}', values: 1x10}
      - {series: 'stream_ecos_problem{job="fine", kind="labels_unjoined"}', values: 0x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosLabelsUnjoined", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{job="late"}', value: 1}
    alert_rule_test:
      - alertname: StreamEcosLabelsUnjoined
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: late, kind: labels_unjoined, reason: too_late, severity: warning}
            exp_annotations:
              summary: Late labels are not meeting their rows. The likely cause is too_late.
              action: The live page and /status give the cure. The labels are among the dead letters, and can be sent again.

  - name: StreamEcosLabelsStopped
    interval: 1m
    input_series:
      - {series: 'stream_ecos_problem{job="stopped", kind="labels_stopped"}', values: 1x20}
      - {series: 'stream_ecos_problem{job="never", kind="no_labels"}', values: 1x20}
      - {series: 'stream_ecos_problem{job="resumed", kind="labels_stopped"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosLabelsStopped", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="stopped"}', value: 1}
          - {labels: '{job="never"}', value: 1}

  - name: StreamEcosOneClass
    interval: 1m
    input_series:
      - {series: 'stream_ecos_problem{job="positives-only", kind="one_class"}', values: 1x20}
      - {series: 'stream_ecos_problem{job="at-first", kind="one_class"}', values: 1x5 0x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosOneClass", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="positives-only"}', value: 1}

  - name: StreamEcosKeysDoingBadly
    interval: 1m
    input_series:
      - {series: 'stream_ecos_bad_keys{job="a-tenth"}', values: 10x35}
      - {series: 'stream_ecos_judged_keys{job="a-tenth"}', values: 100x35}
      - {series: 'stream_ecos_bad_keys{job="one", instance="a"}', values: 1x35}
      - {series: 'stream_ecos_judged_keys{job="one", instance="a"}', values: 2x35}
      - {series: 'stream_ecos_judged_keys{job="one", instance="b"}', values: 98x35}
      - {series: 'stream_ecos_bad_keys{job="young"}', values: 0x35}
      - {series: 'stream_ecos_judged_keys{job="young"}', values: 0x35}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosKeysDoingBadly", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{job="a-tenth"}', value: 1}

  - name: StreamEcosManyAnomalies
    interval: 1m
    input_series:
      - {series: 'stream_ecos_anomalies_total{job="fault"}', values: 0+50x15}
      - {series: 'stream_ecos_rows_judged_total{job="fault"}', values: 0+1000x15}
      - {series: 'stream_ecos_parameter{job="fault", name="false_alarm_rate"}', values: 0.001x15}
      - {series: 'stream_ecos_anomalies_total{job="as-set"}', values: 0+50x15}
      - {series: 'stream_ecos_rows_judged_total{job="as-set"}', values: 0+1000x15}
      - {series: 'stream_ecos_parameter{job="as-set", name="false_alarm_rate"}', values: 0.05x15}
      - {series: 'stream_ecos_anomalies_total{job="one-of-few"}', values: 0x9 1x6}
      - {series: 'stream_ecos_rows_judged_total{job="one-of-few"}', values: 0+2x15}
      - {series: 'stream_ecos_parameter{job="one-of-few", name="false_alarm_rate"}', values: 0.001x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosManyAnomalies", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{job="fault"}', value: 1}

  - name: StreamEcosDrift
    interval: 1m
    input_series:
      - {series: 'stream_ecos_drift_alarms_total{job="lately", kind="values"}', values: 0x25 1x5}
      - {series: 'stream_ecos_drift_alarms_total{job="long-ago", kind="values"}', values: 0 1x30}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosDrift", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{job="lately"}', value: 1}

  - name: StreamEcosNoBetterThanGuessing
    interval: 1m
    input_series:
      - {series: 'stream_ecos_kappa{job="chance"}', values: 0.01x35}
      - {series: 'stream_ecos_r_squared{job="mean"}', values: -0.2x35}
      - {series: 'stream_ecos_kappa{job="skilled"}', values: 0.4x35}
      - {series: 'stream_ecos_kappa{job="rare"}', values: 0x35}
      - {series: 'stream_ecos_roc_auc{job="rare"}', values: 0.8x35}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosNoBetterThanGuessing", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{job="chance"}', value: 1}
          - {labels: '{job="mean"}', value: 1}

  - name: StreamEcosAccuracyDropped
    interval: 1m
    input_series:
      - {series: 'stream_ecos_accuracy{job="fallen"}', values: 0.9x200 0.6x30}
      - {series: 'stream_ecos_accuracy{job="recovered"}', values: 0.9x200 0.6x5 0.9x25}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosAccuracyDropped", alertstate="firing"})
        eval_time: 230m
        exp_samples:
          - {labels: '{job="fallen"}', value: 1}

  - name: StreamEcosOptimisationFailing
    interval: 1m
    input_series:
      - {series: 'stream_ecos_optimisations_total{job="often", result="failed"}', values: 0x10 1x10 2x10 4x20}
      - {series: 'stream_ecos_optimisations_total{job="once", result="failed"}', values: 0x10 1x40}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosOptimisationFailing", alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{job="often"}', value: 1}
