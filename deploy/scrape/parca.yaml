# Has Parca scrape `sidelight agent --listen 6060`:  parca --config-path=parca.yaml
object_storage:
  bucket:
    type: FILESYSTEM
    config: {directory: ./data}

scrape_configs:
  - job_name: sidelight
    # Each profile is as long as the interval.
    scrape_interval: 10s
    scrape_timeout: 15s
    static_configs:
      - targets: ["127.0.0.1:6060"]
    # For an agent with --listen-token-file:
    # authorization: {credentials_file: /secrets/listen-token}
    profiling_config:
      pprof_config:
        process_cpu: {enabled: true, path: /debug/pprof/profile, delta: true}
        # Enable this for an agent with --idle.
        wall: {enabled: false, path: /debug/pprof/wall, delta: true}
        # Parca asks for these unless told not to, and only Go programs have them.
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
