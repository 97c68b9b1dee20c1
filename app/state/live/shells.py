"""How a command is written for the shell that it will be pasted into."""

import re
import shlex
import sys

from gpt2_play.engine.errors import PlayError


class Posix:
    longest_command = 100_000  # bytes; Linux takes 128 KiB in one argument

    def can_pass(self, word: str) -> bool:
        return True

    def quote(self, word: str) -> str:
        return shlex.quote(word)

    def flag_from_variable(self, flag: str, variable: str) -> str:
        """The shell stops if the variable is not set."""
        return f'{flag}="${{{variable}:?}}"'


class PowerShell:
    """In double quotes and on one line, so that text stays text even if it is pasted into cmd.exe."""

    longest_command = 30_000  # Windows takes 32,767 characters in all

    def can_pass(self, word: str) -> bool:
        """The PowerShell that comes with Windows garbles these on their way to a program."""
        return word not in ("", "--%") and '"' not in word and not re.search(r"\s.*\\\Z", word, re.DOTALL)

    def quote(self, word: str) -> str:
        if not self.can_pass(word):
            raise PlayError("PowerShell cannot pass on a text with a double quote or a last backslash")
        if re.fullmatch(r"(--)?[a-z][a-z0-9=-]*", word):
            return word
        escaped = re.sub("[`$“”„]", r"`\g<0>", word).replace("\n", "`n")
        return f'"{escaped}"'

    def flag_from_variable(self, flag: str, variable: str) -> str:
        return f'"{flag}=$(Get-Content Env:{variable} -ErrorAction Stop)"'


SHELL = PowerShell() if sys.platform == "win32" else Posix()
