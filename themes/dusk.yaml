# Dark: likely tokens sink into the night, and surprises glow.
dark: true
background: "#14151f"
panel: "#24252e"
border: "#363a54"
foreground: "#e2e3f0"
muted: "#8589a8"
primary: "#8fb0ff"
accent: "#6fe0c2"
warning: "#f2c06b"
error: "#ff7d8f"
tints: ["#14151f", "#1d2440", "#2a2d5e", "#432e6f", "#662e7a", "#8c2e72", "#b52e5c"]
