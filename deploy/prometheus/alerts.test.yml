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
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosDown", alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="stream-ecos"}', value: 1}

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
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamEcosBrokerUnreachable", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{job="cut-off"}', value: 1}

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

  - name: StreamEcosNoBetterThanGuessing
    interval: 1m
    input_series:
      - {series: 'stream_ecos_kappa{job="chance"}', values: 0.01x35}
      - {series: 'stream_ecos_r_squared{job="mean"}', values: -0.2x35}
      - {series: 'stream_ecos_kappa{job="skilled"}', values: 0.4x35}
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
