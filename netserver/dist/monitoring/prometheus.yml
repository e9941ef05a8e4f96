# Scrapes the three nodes of `ringmill cluster local`:  prometheus --config.file=prometheus.yml
# Any other node is at its ringmill.http.listener, by default 127.0.0.1:9644.
#
# The rules and the dashboard take a job for a cluster. So list every node of one, dedicated controllers too, in one
# job, and begin its name with "ringmill".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ringmill
    static_configs:
      - targets: ["127.0.0.1:9292", "127.0.0.1:9293", "127.0.0.1:9294"]
    # With ringmill.http.credentials:
    # basic_auth: {username: watcher, password_file: /etc/prometheus/ringmill.password}
    # For series by partition:
    # params: {partitions: ["true"], topic: ["orders"]}
