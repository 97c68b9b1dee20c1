"""Edits in words, from a count for a narrow bar to every example for an export."""

from gpt2_play.engine.protocol.edits import Edits

from .display import counted, escaped, examples

MOST_NAMED = 3  # parts, where room is short


def brief(edits: Edits, most_named: int = MOST_NAMED) -> str:
    """As in "steered +1.5, off 9.6+9.9". It is empty for edits that change nothing."""
    words = []
    if edits.steers:
        words.append(f"steered {edits.strength:+g}")
    if len(edits.off) > most_named:
        words.append(f"{len(edits.off)} parts off")
    elif edits.off:
        words.append(f"off {'+'.join(edits.off)}")
    return ", ".join(words)


def fitted(edits: Edits, room: int) -> str:
    """A count, where `brief` would be cut short and so name other parts."""
    words = brief(edits)
    return words if len(words) <= room else counted(len(edits.off) + edits.steers, "edit")


def _layer(edits: Edits) -> str:
    return "the middle layer" if edits.steer_layer is None else f"layer {edits.steer_layer}"


def details(edits: Edits) -> list[str]:
    """What `brief` leaves out, the most telling first."""
    facts = []
    if edits.steers:
        facts += [f"toward {examples(edits.toward)}", f"at {_layer(edits)}", f"away from {examples(edits.away)}"]
    if len(edits.off) > MOST_NAMED:
        facts.append(f"off {' '.join(edits.off)}")
    return facts


def named(edits: Edits) -> str:
    """`brief`, with every part and the layer."""
    words = brief(edits._replace(off=()))
    steering = [f"{words} at {_layer(edits)}"] if words else []
    off = [brief(Edits(edits.off), len(edits.off))] if edits.off else []
    return ", ".join(steering + off)


def all_examples(edits: Edits) -> list[str]:
    """One on each line."""
    sides = {"toward": edits.toward, "away": edits.away} if edits.steers else {}
    return [f"{side}: {escaped(example)}" for side, listed in sides.items() for example in listed]
