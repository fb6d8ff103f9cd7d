# An autoscaling cluster on AWS, for `ray up cluster.yaml` from the project's root.
# It has been checked against Ray's schema and never launched: see docs/clusters.md.
cluster_name: decocdr
max_workers: 6
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray
  run_options: ["--env=RAY_AUTH_MODE=token", "--env=RAY_AUTH_TOKEN_PATH=/home/ray/auth_token"]

head_node_type: head
available_node_types:
  head:
    # The head runs the jobs' drivers and no workers. `autoscaling` tells them to ask for whole
    # CPUs and wait for new nodes, where they would otherwise share what is free.
    resources: {CPU: 0, autoscaling: 1}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8}
    node_config:
      InstanceType: r6i.2xlarge
      BlockDeviceMappings: *disk
      # Workers read and write the run. Create this profile, with access to your bucket alone.
      IamInstanceProfile: &storage {Name: decocdr-storage}
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: rayproject/ray:2.61.0-py311-gpu
    node_config:
      InstanceType: g5.2xlarge
      BlockDeviceMappings: *disk
      IamInstanceProfile: *storage

file_mounts:
  /home/ray/decocdr-ray: .
  /home/ray/auth_token: ~/.ray/auth_token  # `ray get-auth-token --generate` makes it
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install -c /home/ray/decocdr-ray/constraints.txt /home/ray/decocdr-ray

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
