# One machine, reachable from that machine alone. docs/deployment.md says how to start Ray for it.
#
#   serve run serve_configs/local.yaml

http_options:
  host: 127.0.0.1 # without this line, Serve binds every interface
  port: 8000

controller_options:
  runtime_env:
    env_vars: # the proxies and the replicas inherit these
      RAY_SERVE_ENABLE_HA_PROXY: "1"
      RAY_SERVE_THROUGHPUT_OPTIMIZED: "1"
      RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH: decocdr_ray.serving.ingress.middlewares
      RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "20"
      RAY_SERVE_LOG_TO_STDERR: "1"
      RAY_SERVE_HAPROXY_LOG_TARGET: /dev/null
      RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S: "2" # Ray's 30 s make a redeploy slow

applications:
  - name: decocdr
    route_prefix: /
    import_path: decocdr_ray.serving.app:build
    # The run folder is $DECOCDR_RUN, as it was when Ray started, unless it is named here:
    # args:
    #   run: /absolute/path/of/the/run
