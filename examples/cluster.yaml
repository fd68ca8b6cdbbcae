# A small ParallelCluster with one GPU queue, before it has accounting.
Region: us-east-1
Image:
  Os: ubuntu2204

HeadNode:
  InstanceType: m6i.xlarge
  Networking:
    SubnetId: subnet-0123456789abcdef0  # private
    AdditionalSecurityGroups:
      - sg-0c11e0c11e0c11e00
  Ssh:
    KeyName: admin

Scheduling:
  Scheduler: slurm
  SlurmSettings:
    ScaledownIdletime: 30  # minutes
    CustomSlurmSettings:
      - PriorityType: priority/multifactor
      - AccountingStorageTRES: gres/gpu
    Database:
      Uri: accounting.cluster-c0example0.us-east-1.rds.amazonaws.com:3306
      UserName: clusteradmin
      PasswordSecretArn: arn:aws:secretsmanager:us-east-1:123456789012:secret:SlurmPassword-example-AbCdEf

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
