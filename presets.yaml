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

# These three steer the model, at its middle layer. Their strengths were chosen on GPT-2.

seafaring:
  description: Steered so that every story goes to sea
  frequency_penalty: 0.3
  strength: 1.25
  toward:
    - The ship sailed out of the harbour and into the open sea.
    - Waves broke over the deck as the sailors hauled in the sails.
    - The captain watched whales and islands from the bow of the boat.
    - The tide carried the fishing boats along the ocean shore.
  away: &everyday
    - The man walked into the room and sat down at the table.
    - We went to the shop and bought some things for the week.
    - She looked out of the window at the cars in the street.
    - They talked for a while, and then they all went home.

hungry:
  description: Steered so that it can think only of food
  frequency_penalty: 0.3
  strength: 1
  toward:
    - The cook fried onions and garlic in butter for the soup.
    - We ate fresh bread with cheese, and a delicious chocolate cake.
    - She tasted the sweet, spicy sauce on the roast chicken.
    - They baked a pie with apples, sugar and cream for dinner.
  away: *everyday

scripture:
  description: Steered into the voice of an old Bible
  frequency_penalty: 0.3
  strength: 0.75
  toward:
    - And the Lord said unto him, Thou shalt not fear, for I am with thee.
    - Behold, he that hath ears, let him hearken unto my words.
    - And it came to pass that they went forth into the land of their fathers.
    - Verily I say unto you, blessed are ye, and thy house also.
  away:
    - And the boss told him, Don't worry, because I'm on your side.
    - Hey, if you're listening, pay attention to what I'm saying.
    - So it turned out that they drove over to their parents' town.
    - Honestly, I think you're lucky, and your family is too.
