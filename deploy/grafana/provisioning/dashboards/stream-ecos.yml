apiVersion: 1
providers:
  - name: stream-ecos
    type: file
    options:
      path: /etc/grafana/dashboards
