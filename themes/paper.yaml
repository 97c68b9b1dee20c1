# Light: a highlighter on warm paper.
dark: false
background: "#fbf8f1"
panel: "#ebe9e4"
border: "#c8c4bb"
foreground: "#2b2733"
muted: "#756d7c"
primary: "#3558c4"
accent: "#0b7a68"
warning: "#9a5b00"
error: "#bf2540"
tints: ["#fbf8f1", "#f8efd0", "#f9e3a6", "#f9d08a", "#f7b47f", "#f29786", "#e77fa5"]
