# A small ParallelCluster with one GPU queue, before it has accounting.
Region: us-east-1
Image:
  Os: ubuntu2204

HeadNode:
  InstanceType: m6i.xlarge
  Networking:
    SubnetId: subnet-0123456789abcdef0  # private
  Ssh:
    KeyName: admin

Scheduling:
  Scheduler: slurm
  SlurmSettings:
    ScaledownIdletime: 30  # minutes
    CustomSlurmSettings:
      - PriorityType: priority/multifactor

  # One queue for training.
  SlurmQueues:
    - Name: gpu
      Networking:
        SubnetIds: [subnet-0123456789abcdef0]
      ComputeResources:
        - Name: p5
          InstanceType: p5.48xlarge
          MinCount: 0
          MaxCount: 4
