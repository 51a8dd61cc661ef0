# RAD and RAIS as published. docs/method.md says which values the papers leave open.
encoder: {name: microsoft/wavlm-large, layers: null}
features: {speedup: 10}
retrieval: {top_k: 10, exclude_speaker: false, spoofs: false}
head: {standardise: false, warm_start: false}
probe: {enabled: false}
train: {balance: [], average_epochs: 0}
finetune: {balance: [], average_epochs: 0}
rais: {tune_encoder: true, learning_rate: 1.0e-5, grow_knowledge: false}
augment:
  {trim: 0, codec: 0, reverb: 0, convolutive: 0, impulsive: 0, coloured: 0, band: 0, gain: 0, vocode: 0}
