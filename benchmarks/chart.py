"""The README's chart."""

GATE, LEFT, LONGEST, ROW = 5e-5, 150, 330, 32


def draw(bars: dict[str, tuple[float, float]], title: str) -> str:
    """`bars` has each engine's tokens a second and its KL from float32."""
    fastest, parts = max(rate for rate, _ in bars.values()), []
    for row, (name, (rate, kl)) in enumerate(sorted(bars.items(), key=lambda bar: (bar[1][1] > GATE, -bar[1][0]))):
        y, width, colour = 52 + ROW * row, LONGEST * rate / fastest, "#6fe0c2" if "gpt2-play" in name else "#8fb0ff"
        note = "reference" if not kl else f"KL {kl:.0e}" + ", rough odds" * (kl > GATE)
        parts.append(
            f'<text x="{LEFT - 10}" y="{y + 15}" text-anchor="end">{name}</text>'
            f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="20" rx="3" fill="{colour}" '
            f'opacity="{0.4 if kl > GATE else 1}"/>'
            f'<text x="{LEFT + width + 8:.0f}" y="{y + 15}">{rate:.0f} <tspan fill="#8589a8">{note}</tspan></text>\n'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{64 + ROW * len(bars)}" '
        'font-family="sans-serif" font-size="14" fill="#e2e3f0">\n'
        '<rect width="100%" height="100%" rx="8" fill="#14151f"/>\n'
        f'<text x="20" y="30" font-weight="bold">Tokens a second: {title}</text>\n{"".join(parts)}</svg>\n'
    )
