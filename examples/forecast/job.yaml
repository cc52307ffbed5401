# A forecast that is ready by 06:00 every weekday. story.sh sets it up, and shows two nights of it.
due: 0 6 * * mon-fri
tz: Europe/Berlin
window: 5h
work: 3s
publish: forecast
stages:
  split:
    data: observations
    command: mkdir parts && awk '{ print >"parts/" NR % 2 }' observations/temperatures
    outputs: parts
  model:
    tasks: 2
    after: split
    command: awk '{ sum += $1 } END { print sum, NR }' split/*/parts/* >sums
    outputs: sums
  report:
    after: model
    secrets: licence=LICENCE
    command: |
      echo "signing with $LICENCE"
      awk '{ sum += $1; n += $2 } END { print "mean", sum / n }' model/*/sums >report
      printf %s "$LICENCE" | sha256sum | cut -c1-8 >>report
    outputs: report
