"""Exactly what a model is given, for a person to read."""

from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.prompts import cut_of, encode_prompt, window_parts
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.windows import ShowWindow, Window, WindowPart


def show_window(model: LanguageModel, query: ShowWindow) -> Steps[Window]:
    text = encode_prompt(model.tokenizer, query.prompt, query.bos)
    parts, previous = [], None
    for kind, ids in window_parts(text.ids, model.context, model.tokenizer, text.notes):
        spelt = b"".join(model.tokenizer.spell(ids, previous)).decode(errors="replace")
        parts.append(WindowPart(kind, spelt, ids))
        previous = ids[-1]
    yield [Window(tuple(parts), cut_of(len(text.ids), model.context, text.notes).tokens, model.context)]
