"""`gpt2-play bench`."""

from dataclasses import asdict

from gpt2_play.app.progress import ProgressLine, tell_notes

from . import terminal
from .options import AsJson, ModelFlags, with_model_flags


@with_model_flags
def bench(model_flags: ModelFlags, as_json: AsJson = False) -> None:
    """Measure this machine: time to first token, time per token, batches, memory, and the distance from float32."""
    from gpt2_play.engine.worker.benchmark import measure

    with ProgressLine() as report:
        info, figures = measure(model_flags.chosen(), model_flags.options, report)
    tell_notes(info.notes)
    if as_json:
        terminal.write_json(asdict(figures))
        return
    lines = {"model": f"{figures.model} on {figures.runs_on}", "load": f"{figures.load_ms:,.0f} ms"}
    lines |= {f"TTFT, {tokens} tokens": f"{ms:,.1f} ms" for tokens, ms in figures.ttft_ms.items()}
    lines |= {
        f"one stream at {at}": f"{ms:.2f} ms/token, {1000 / ms:,.0f} tokens/s"
        for at, ms in figures.ms_per_token.items()
    }
    lines |= {
        f"{rows} samples": f"{rate:,.0f} tokens/s in all" for rows, rate in figures.batch_tokens_per_second.items()
    }
    lines["peak memory"] = f"{figures.peak_memory_mb:,.0f} MB"
    if figures.bandwidth_gb_s and figures.reached_gb_s:
        share = figures.reached_gb_s / figures.bandwidth_gb_s
        lines["memory bandwidth"] = f"{figures.reached_gb_s:.1f} of {figures.bandwidth_gb_s:.1f} GB/s ({share:.0%})"
    if figures.mean_kl is not None:
        lines["from float32"] = (
            f"mean KL {figures.mean_kl:.1e} (gate 5e-05), worst error {figures.worst_error:.4f} (0.02)"
        )
    terminal.write("".join(f"{name:<20}{value}\n" for name, value in lines.items()))
