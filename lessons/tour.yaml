# The lesson that comes with gpt2-play: `gpt2-play --lesson tour`. Copy it to begin one of your own.

title: How a language model picks a word
about: >-
  A language model does one thing: given some text, it says how likely each next piece of text is. These ten steps
  show how GPT-2, a small model from 2019, makes that choice, from the pieces that it reads to the parts inside it
  that decide.
model: gpt2
settings: {temperature: 1, top_k: 0, top_p: 1, max_tokens: 45}

steps:
  - title: Text is cut into tokens
    note: >-
      A model reads numbers, not letters. Each piece, or token, has one. A common word is one token, with its space
      (`␣`), while `␣puff` `ins` takes two. Type in the prompt to see how your name is cut, and then press `pgdn`.
    prompt: The lighthouse keeper counted 1873 puffins.
    view: tokens

  - title: The model gives odds, not an answer
    note: >-
      For what comes next, it gives odds to every one of its 50,257 tokens. The table lists the best: `␣tea` has
      about 28% and `␣coffee` 21%, and all the others share the rest. Change `cup` to `glass`, and watch the odds
      follow.
    prompt: She poured herself a cup of

  - title: Temperature reshapes the odds
    note: >-
      The next token is drawn by lot. At a temperature of 0.5 the likely ones gain: `␣tea` is sampled six times in ten.
      Move the slider with `←` and `→`. The sampled odds change, and the model's own never do.
    settings: {temperature: 0.5}
    slider: temperature

  - title: Top-k and top-p cut off the tail
    note: >-
      Thousands of poor tokens add up to a real risk. Top-k 3 keeps only the best three, which then share all the odds.
      Top-p keeps as many as it takes to reach a share of them. Press `→` to let more tokens in.
    settings: {top_k: 3}
    slider: top_k

  - title: Draw, add, and ask again
    note: >-
      Each drawn token joins the text, and the model is asked again. The stronger a token's tint, the less it was
      expected. Press `tab`, walk back with `←`, and press a digit to take another path.
    prompt: The lighthouse keeper opened the door and saw
    settings: {temperature: 0.7, seed: 3}
    generate: true

  - title: Too cold, about right, too hot
    note: >-
      At temperature 0 the best token always wins, and the text falls into a loop. At 0.7 it tells a story. At 1.8
      the tail takes over, and the sense is gone. `ctrl+r` draws again, which changes all but the first.
    settings: {seed: 3}
    sweep: temperature 0 0.7 1.8

  - title: The answer forms layer by layer
    note: >-
      Inside, the text passes through 12 layers. Read upward for the best guess after each: first only `␣the`, later
      cities, `␣Rome` and `␣London`. `␣Paris` takes the lead in layer 10, the last but one.
    prompt: The Eiffel Tower is in the city of
    panel: layers

  - title: Some words matter more than others
    note: >-
      Here each word is left out in turn. Without "of" the sentence breaks. Of the rest, "Eiffel" counts most: without
      it, `␣Paris` keeps about a twentieth of its odds. "Tower" matters far less.
    panel: why

  - title: Attention fetches from earlier words
    note: >-
      In each layer, 12 heads look back at the text. The map shows where each looks most. Head 9.9 looks at `␣Mary`,
      and pushes her name as the answer. `space` switches it off: her 70% falls only to about 60%, as others step in.
    prompt: After John and Mary went to the store, John gave a bottle of milk to
    settings: {bos: true}
    panel: attention
    head: 9.9
    against: " John"

  - title: Steering changes what is on its mind
    note: >-
      Take what the middle layer makes of four sentences about the sea, less four plain ones, and add that at every
      word. The prompt and the seed are the same, and the story goes to sea. `ctrl+f` steers with your own examples.
    prompt: When I got home from work, I
    preset: seafaring
    settings: {seed: 4}
    sweep: strength 0 1.25
