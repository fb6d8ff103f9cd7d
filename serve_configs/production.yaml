# A cluster behind a load balancer that terminates TLS. Every node needs this package and must be
# able to read and write the run's cloud/ folder. Several nodes need a PostgreSQL, named in
# $DECOCDR_DATABASE_URL when Ray starts on each. docs/deployment.md lists the ports to keep closed.
#
#   serve deploy serve_configs/production.yaml

proxy_location: EveryNode

http_options:
  host: 0.0.0.0 # HAProxy reaches replicas on other nodes
  port: 8000
  # No request_timeout_s: Serve would answer 408 while a rollback goes on, and a retry would repeat it.

controller_options:
  runtime_env:
    env_vars: # the proxies and the replicas inherit these
      RAY_SERVE_ENABLE_HA_PROXY: "1"
      RAY_SERVE_THROUGHPUT_OPTIMIZED: "1"
      RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: decocdr_ray.serving.ingress.middlewares
      RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "20"
      RAY_SERVE_LOG_TO_STDERR: "1"
      RAY_SERVE_HAPROXY_LOG_TARGET: /dev/null # or a syslog address, for an access log

applications:
  - name: decocdr
    route_prefix: /
    import_path: decocdr_ray.serving.app:build
    # The run folder is $DECOCDR_RUN, as it was when Ray started, unless it is named here:
    # args:
    #   run: s3://bucket/runs/current
    #   include_seen: false # and any other setting of docs/serving.md
    deployments:
      - name: Endpoint
        ray_actor_options:
          num_cpus: 1
        max_ongoing_requests: 128
        max_queued_requests: 128
        autoscaling_config:
          min_replicas: 2 # one may die
          max_replicas: 32 # each keeps up to 5 connections to PostgreSQL
          target_ongoing_requests: 16
          metrics_interval_s: 2
          look_back_period_s: 10
          upscale_delay_s: 10
          downscale_delay_s: 300
