apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: words
spec:
  type: Python
  pythonVersion: "3"
  mode: cluster
  sparkVersion: "4"
  mainApplicationFile: words.py
  arguments: [words.txt]
  deps:
    files: [words.txt]
  sparkConf:
    spark.default.parallelism: "2"
  driver:
    cores: 1
    memory: 512m
  executor:
    instances: 1
    cores: 1
    memory: 512m
  restartPolicy:
    type: OnFailure
    onSubmissionFailureRetries: 2
