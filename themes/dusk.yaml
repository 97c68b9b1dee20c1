# Dark: likely tokens sink into the night, and surprises glow.
dark: true
background: "#14151f"
panel: "#1f2133"
border: "#363a54"
foreground: "#e2e3f0"
muted: "#8589a8"
primary: "#8fb0ff"
accent: "#6fe0c2"
warning: "#f2c06b"
error: "#ff7d8f"
tints: ["#14151f", "#1d2440", "#2a2d5e", "#43316f", "#66337a", "#8c3672", "#b04357"]
