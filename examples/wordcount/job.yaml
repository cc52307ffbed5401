# Counts the words of Pacer's manual: pacer run -f examples/wordcount/job.yaml
name: wordcount
deadline: 5m
work: 10s
stages:
  map:
    tasks: 3
    command: [sh, map.sh]
    inputs: [map.sh, ../../docs]
    outputs: parts
  reduce:
    tasks: 2
    after: map
    command: cat map/*/parts/* | awk '{ n[$1] += $2 } END { for (w in n) print w, n[w] }' >counts
    outputs: counts
  merge:
    after: reduce
    command: sort reduce/*/counts >wordcount.txt
    outputs: wordcount.txt
