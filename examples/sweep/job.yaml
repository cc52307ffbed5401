# Tries four growth rates in the logistic map: pacer run -f examples/sweep/job.yaml
# Each task's result comes back as task/INDEX/orbit.txt.
name: sweep
tasks: 4
command: [sh, orbit.sh]
inputs: orbit.sh
outputs: orbit.txt
env:
  RATES: 2.5 3.2 3.5 3.83
deadline: 3m
work: 10s
