# Minutes on two cores. Chosen on a small corpus: these depths and rates do not suit WavLM-Large.
encoder: {name: facebook/wav2vec2-base-960h, layers: 4}
retrieval: {top_k: 5}
head: {attention_width: 64}
train: {epochs: 6, patience: 3, balance: [domain], decay: true}
finetune:
  epochs: 6
  patience: 6
  crop_seconds: 1
  freeze_front_end: true
  encoder_learning_rate: 5.0e-5
  learning_rate: 5.0e-4
  warmup: 0.1
  decay: true
  balance: [domain]
rais: {epochs: 6, patience: 6, batch_size: 16, balance: [domain], decay: true}
augment: {trim: 0.3, codec: 0.2, convolutive: 0.3, reverb: 0, impulsive: 0, coloured: 0, band: 0}
