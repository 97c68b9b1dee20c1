# What try-arm and try-windows share. They keep all their files in $work, and each run goes on from the last.
mkdir -p "$work"
work=$(cd "$work" && pwd)
cd "$(dirname "$0")/.."
scripts/setup
native=$PWD/.venv/bin/python

mkdir -p "$work/gpt2_play"
find "$work/gpt2_play" -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -r {} +
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -p -t "$work/gpt2_play"
(cd scripts && "$native" -B -c 'import install; print(*install.light_requirements(), sep="\n")') >"$work/requirements.txt"

# Run tests/portable.py with this command, as NAME, and keep its lines in $work/NAME.txt.
tour() {
    name=$1
    shift
    rm -rf "$work/$name-files"
    mkdir "$work/$name-files"
    (cd "$work/$name-files" && GPT2_PLAY_HOME="$work/$name-home" "$@" ../gpt2_play/tests/portable.py || echo failed) |
        tee "$work/$name.txt"
}

# The tour on this machine, which also downloads GPT-2, and then with this command.
compare() {
    tour native env PYTHONPATH="$work" "$native" >/dev/null
    tour other "$@"
    diff "$work/native.txt" "$work/other.txt"
    if grep -qx failed "$work/native.txt"; then exit 1; fi
    echo "Every line is the same as on this machine."
}
