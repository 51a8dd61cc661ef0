# A detector that knows a vocoder meets a text-to-speech system, with no new bona fide audio.
experiences:
  - {name: world, train: train.csv, dev: dev.csv, eval: eval.csv, only: {attack: ["-", world]}}
  - {name: piper, train: train.csv, dev: dev.csv, eval: eval.csv, only: {attack: [piper]}}
