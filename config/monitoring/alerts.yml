# Example alerts for Prometheus (docs/monitoring.md). They expect a scrape job named "shunt".
groups:
  - name: shunt
    rules:
      - alert: ShuntDown
        expr: up{job="shunt"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "shuntd on {{ $labels.instance }} does not answer"

      - alert: ShuntLinkDown
        expr: shunt_port_link_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} has no link"

      - alert: ShuntNoPrincipal
        expr: shunt_mirrors_without_principal > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A mirrored database has no principal; see shunt hops --mirrors"

      - alert: ShuntHopDown
        expr: shunt_hop_down == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hop }} cannot be reached; see shunt hops"

      - alert: ShuntProbeFailing
        expr: shunt_hop_probe_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hop }} cannot be asked for its roles; see shunt hops"

      - alert: ShuntDroppingMessages
        expr: increase(shunt_messages_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages are dropped as {{ $labels.reason }}"

      - alert: ShuntRefusingConnections
        expr: >
          increase(shunt_connections_refused_total{reason!="not_allowed"}[5m]) > 0
          or increase(shunt_passthrough_refused_total{reason!="not_allowed"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Allowed clients are refused for {{ $labels.reason }}"

      - alert: ShuntMissingPackets
        expr: rate(shunt_port_missed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The workers do not keep up with {{ $labels.device }}"

      - alert: ShuntReloadRefused
        expr: increase(shunt_reloads_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A reload was refused; the log names the file and line"

      - alert: ShuntCertificateExpiring
        expr: shunt_certificate_left_seconds / 86400 < 21
        labels: {severity: warning}
        annotations:
          summary: 'The certificate has {{ printf "%.0f" $value }} days left'
