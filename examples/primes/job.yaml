# pacer run -f examples/primes/job.yaml
name: primes
command: [sh, count.sh]
inputs: [count.sh]
outputs: [count.txt]
env:
  LIMIT: 10000
deadline: 2m
work: 20s
