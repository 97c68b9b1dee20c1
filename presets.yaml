# The presets that come with gpt2-play. Yours go in a file of the same form; `gpt2-play presets` tells where.

default:
  description: A good start for most text
  temperature: 0.9
  top_k: 40
  top_p: 0.95
  min_p: 0
  cfg: 1

greedy:
  description: Always the likeliest token; watch it fall into loops
  temperature: 0
  top_k: 0
  top_p: 1
  min_p: 0
  cfg: 1

raw:
  description: The model's own odds, with nothing cut
  temperature: 1
  top_k: 0
  top_p: 1
  min_p: 0
  cfg: 1

focused:
  description: Sober and on topic
  temperature: 0.6
  top_k: 20
  top_p: 0.9
  min_p: 0
  cfg: 1
  frequency_penalty: 0.2

story:
  description: Varied prose that keeps going and seldom repeats itself
  temperature: 0.95
  top_k: 0
  top_p: 0.92
  min_p: 0.02
  cfg: 1
  presence_penalty: 0.3
  frequency_penalty: 0.1
  ignore_eos: true

wild:
  description: Hot, with min-p as the only safety net
  temperature: 1.5
  top_k: 0
  top_p: 1
  min_p: 0.08
  cfg: 1

guided:
  description: CFG holds the text close to the prompt
  temperature: 0.8
  top_k: 40
  top_p: 0.95
  min_p: 0
  cfg: 1.5

one-line:
  description: Finishes the line and stops
  temperature: 0.7
  top_k: 40
  top_p: 0.95
  min_p: 0
  cfg: 1
  max_tokens: 60
  stop: "\n"
