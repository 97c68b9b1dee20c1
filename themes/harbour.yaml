# Dark and safe for colour blindness: the tints grow lighter, from blue to ochre, and nothing rests on red against green.
dark: true
background: "#0f1419"
panel: "#1a222b"
border: "#34414e"
foreground: "#f2f5f7"
muted: "#8d9cab"
primary: "#56b4e9"
accent: "#f0c94a"
warning: "#e69f00"
error: "#ff9a52"
tints: ["#0f1419", "#12233c", "#1b3354", "#35435f", "#525463", "#6e6558", "#8a7333"]
