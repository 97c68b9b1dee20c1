"""From a prompt to tokens: the loop, the KV cache, stop strings and chat templates."""
