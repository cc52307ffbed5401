# Prometheus rules for a Pacer cluster. docs/reference.md lists the metrics.
groups:
  - name: pacer
    rules:
      - alert: PacerHasNoLeader
        expr: sum(pacer_server_leads) < 1 or absent(pacer_server_leads)
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No job can be submitted. See pacer cluster status."}
      - alert: PacerJobsAtRisk
        expr: pacer_jobs{standing="at_risk"} > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} jobs are not expected to meet their deadline. See pacer top."}
      - alert: PacerJobsEndLate
        expr: increase(pacer_jobs_ended_total{outcome="late"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Jobs have ended late. pacer job show gives the cause."}
      - alert: PacerHostsLost
        expr: pacer_hosts{state="lost"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} hosts are lost. See pacer host list."}
      - alert: PacerRefusesMuch
        expr: sum(rate(pacer_submissions_total{answer="refused"}[30m])) > 0.2 * sum(rate(pacer_submissions_total[30m]))
        for: 30m
        labels: {severity: info}
        annotations: {summary: "Over a fifth of submissions are refused. The cluster may need more hosts."}
      - alert: PacerHostIsStarved
        expr: pacer_agent_delivered_cpus < 0.8 * pacer_agent_cpus
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Other processes are taking the CPU of {{ $labels.instance }}."}
      - alert: PacerAgentIsCutOff
        expr: time() - pacer_agent_last_report_timestamp_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach the leader."}
