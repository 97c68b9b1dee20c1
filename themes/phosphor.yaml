# Dark: an old green monitor.
dark: true
background: "#07100a"
panel: "#0f1d13"
border: "#22402b"
foreground: "#c9f5d2"
muted: "#6a9a76"
primary: "#5fe388"
accent: "#d3f06a"
warning: "#f0d060"
error: "#ff8a70"
tints: ["#07100a", "#0c2113", "#11331b", "#1a4720", "#335a1e", "#55661a", "#7a6a16"]
