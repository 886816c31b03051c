# The root of what `simest run` composes. The study's keys join these at the top level, so no override needs a prefix.
defaults:
  - _self_
  - study: quickstart

out: null       # a folder or s3://bucket/folder; results/<name of the study> if null
workers: null   # the number of Ray actors; 0 runs in this process; null starts here, then uses Ray if it pays
address: null   # a Ray cluster's HOST:PORT, or auto; null takes RAY_ADDRESS, or else starts a Ray on this machine
timeout: 600    # seconds after which one fit counts as hung
dry_run: false  # only count the fits, and estimate time and disk
# overwrite=true, on the command line alone, first removes the results in `out`
