"""Splitting a shell script into its simple commands. Nothing is expanded or run, and any text gives some answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

_MAX_DEPTH = 40
_GAP = re.compile(r"(?:[ \t\r]++|\\\n|#[^\n]*+)*+")
_REDIRECTION = re.compile(r"\d*+(?:<<<|<<-|<<|>>|>\||>&|<&|<>|[<>](?!\())|&>>?")
_OPERATOR = re.compile(r"&&|\|\||\|&|;;&?|;&|[;|&\n()]")
_PLAIN = re.compile(r"""[^ \t\r\n;|&()<>'"`$\\]++""")
_PLAIN_IN_QUOTES = re.compile(r'[^"`$\\]++')
_LITERAL = re.compile(r"(?s)\$'((?:[^'\\]|\\.)*+)'?|'([^']*+)'?")
_UNEXPANDED = re.compile(r"\$\{[^}]*+\}?|\$\(\((?:[^()]|\([^()]*+\))*+\)\)|\$(?!\()")
_BACKTICKS = re.compile(r"(?s)`((?:[^`\\]|\\.)*+)`?")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_CLOSERS = {"{": "}", "if": "fi", "case": "esac", **dict.fromkeys(("for", "select", "while", "until"), "done")}


@dataclass(frozen=True)
class Simple:
    """One program with its arguments, without the variables that are set before it."""

    words: tuple[str, ...]
    outputs: tuple[str, ...] = ()  # the files that its output is redirected to
    stdin: str = ""  # its here-document
    hidden: bool = False  # the script can exit with 0 although this command failed
    background: bool = False


@dataclass
class _Node:
    """A simple command, or a compound one with a `body`."""

    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    stdin: str = ""
    body: list["_Node"] = field(default_factory=list)
    opener: str = ""
    substitutions: list[list["_Node"]] = field(default_factory=list)
    is_condition: bool = False
    reads_status: bool = False
    joint: str = ";"  # the operator after it


class _Parser:
    def __init__(self, text: str, depth: int = 0) -> None:
        self._text = text
        self._at = 0
        self._depth = depth
        self._documents: list[tuple[str, _Node]] = []

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._text, self._at)
        if match:
            self._at = match.end()
        return match

    def sequence(self, opener: str = "") -> list[_Node]:
        """The commands up to the word or bracket that closes `opener`."""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self._at = len(self._text)
        nodes: list[_Node] = []
        node = _Node()
        in_condition = opener in ("if", "while", "until")
        # A loop's or a case's heading is no command.
        in_heading = opener in ("for", "select", "case")
        while self._take(_GAP) and self._at < len(self._text):
            if redirection := self._take(_REDIRECTION):
                self._redirect(node, redirection[0])
            elif operator := self._take(_OPERATOR):
                if operator[0] == ")" and opener == "(":
                    break
                if operator[0] == "(" and opener != "case":
                    # With words before it, the bracket defines a function or an array.
                    node = _Node(body=self.sequence("("), opener="(", is_condition=in_condition or bool(node.words))
                    continue
                if operator[0] == "\n":
                    self._read_documents()
                is_pattern = opener == "case" and operator[0] in ("(", ")")
                if node != _Node() and not is_pattern:
                    node.joint = operator[0] if operator[0] in ("&&", "||", "|", "|&", "&") else ";"
                    nodes.append(node)
                node = _Node()
                in_heading = in_heading and opener == "case" and not is_pattern
            else:
                start = self._at
                word = self._word(node)
                raw = self._text[start : self._at]
                node.reads_status |= any(name in raw for name in ("$?", "PIPESTATUS", "pipestatus"))
                node.is_condition |= in_condition
                if node.words:
                    node.words.append(word)
                elif raw == _CLOSERS.get(opener):
                    node = _Node()
                    break
                elif in_heading or _ASSIGNMENT.match(raw):
                    continue
                elif raw in _CLOSERS:
                    node.opener = raw
                    node.body = self.sequence(raw)
                elif raw in ("then", "do", "else", "elif"):
                    in_condition = raw == "elif"
                    node = _Node()
                elif raw == "!":
                    node.is_condition = True
                else:
                    node.words.append(word)
        self._depth -= 1
        return nodes if node == _Node() else [*nodes, node]

    def _redirect(self, node: _Node, operator: str) -> None:
        self._take(_GAP)
        target = self._word(node)
        if operator.endswith(("<<", "<<-")) and not operator.endswith("<<<"):
            self._documents.append((target, node))
            node.stdin = "\n"
        elif ">" in operator and not (operator.endswith("&") and (target.isdecimal() or target == "-")):
            node.outputs.append(target)

    def _read_documents(self) -> None:
        for delimiter, node in self._documents:
            ending = re.compile(rf"(?m)^\t*+{re.escape(delimiter)}\r?$").search(self._text, self._at)
            node.stdin = self._text[self._at : ending.start() if ending else None]
            self._at = ending.end() if ending else len(self._text)
        self._documents.clear()

    def _word(self, node: _Node) -> str:
        pieces: list[str] = []
        quoted = False
        while self._at < len(self._text):
            pair = self._text[self._at : self._at + 2]
            if plain := self._take(_PLAIN_IN_QUOTES if quoted else _PLAIN):
                pieces.append(plain[0])
            elif pair[0] == '"':
                quoted = not quoted
                self._at += 1
            elif pair[0] == "\\":
                self._at += len(pair)
                is_literal = quoted and pair[1:] not in '"`$\\\n'
                pieces.append(pair if is_literal else pair[1:].replace("\n", ""))
            elif not quoted and (literal := self._take(_LITERAL)):
                pieces.append(literal[1] or literal[2] or "")
            elif unexpanded := self._take(_UNEXPANDED):
                pieces.append(unexpanded[0])
            elif backticks := self._take(_BACKTICKS):
                node.substitutions.append(_Parser(backticks[1], self._depth).sequence())
                pieces.append("$()")
            elif pair in ("$(", "<(", ">("):
                self._at += 2
                node.substitutions.append(self.sequence("("))
                pieces.append("$()")
            else:
                break
        return "".join(pieces)


@dataclass
class _Options:
    errexit: bool = False
    pipefail: bool = False

    def set(self, words: list[str]) -> None:
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-zA-Z]+", word):
                if "e" in word or following == "errexit":
                    self.errexit = word[0] == "-"
                if following == "pipefail":
                    self.pipefail = word[0] == "-"


def _fails_on_purpose(node: _Node) -> bool:
    """As the right side of `tests || exit 1` does."""
    last = node.body[-1] if node.body else node
    return last.words[:1] in (["exit"], ["return"], ["false"]) and last.words[1:] != ["0"]


def _hidden(nodes: list[_Node], options: list[_Options], *, goes_on: bool) -> list[bool]:
    """For each command, whether its failure can be lost. With `goes_on`, more may run after the last one."""
    last = nodes[-1]
    passes_status_on = last.words[:1] == ["exit"] and "$" in "".join(last.words[1:])
    verdicts: list[bool] = []
    pipeline_lost = False
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        following = nodes[index + 1] if index + 1 < len(nodes) else None
        if node.joint == "&":
            lost = True
        elif following is None:
            lost = goes_on and not options[index].errexit
        elif node.joint in ("|", "|&"):
            lost = pipeline_lost or not options[index].pipefail
        elif node.joint == "&&":
            # `set -e` passes over a failure on the left of `&&`.
            lost = verdicts[-1] or (options[index].errexit and any(n.joint == ";" for n in nodes[index + 1 : -1][:50]))
        elif node.joint == "||":
            lost = not _fails_on_purpose(following)
        else:
            lost = not options[index].errexit and not (following.reads_status and passes_status_on)
        if node.joint not in ("|", "|&"):
            pipeline_lost = lost
        verdicts.append(lost or node.is_condition)
    return verdicts[::-1]


def _flatten(nodes: list[_Node], given: _Options, *, hidden: bool, background: bool, goes_on: bool) -> Iterator[Simple]:
    if not nodes:
        return
    options: list[_Options] = []
    for node in nodes:
        if node.words[:1] == ["set"]:
            given = replace(given)
            given.set(node.words[1:])
        options.append(given)
    for node, own, lost in zip(nodes, options, _hidden(nodes, options, goes_on=goes_on), strict=True):
        apart = background or node.joint == "&"
        for inner in node.substitutions:
            # A bare assignment has its substitution's exit code.
            yield from _flatten(inner, own, hidden=hidden or lost or bool(node.words), background=apart, goes_on=False)
        is_loop = _CLOSERS.get(node.opener) == "done"
        yield from _flatten(node.body, own, hidden=hidden or lost, background=apart, goes_on=is_loop)
        if node.words or node.outputs:
            yield Simple(tuple(node.words), tuple(node.outputs), node.stdin, hidden or lost, apart)


def simple_commands(script: str, shell_flags: tuple[str, ...] = ()) -> list[Simple]:
    """Every simple command in the script, in order. `shell_flags` are those that its shell was started with."""
    options = _Options()
    options.set(list(shell_flags))
    return list(_flatten(_Parser(script).sequence(), options, hidden=False, background=False, goes_on=False))
