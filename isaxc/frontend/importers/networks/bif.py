"""BIF, as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

import re
from collections.abc import Sequence

import numpy as np

from isaxc.data.spelling import spell
from isaxc.diagnostics import ModelError, Source, Span, listed
from isaxc.frontend.importers.networks.blocks import BODY, QUOTED, blanked, names, pieces, unquoted, whole
from isaxc.frontend.importers.networks.network import Network, NetworkFile, NodeTable, probabilities
from isaxc.model.objects import Floats

COMMENT = rf'//.*|/\*[\s\S]*?\*/|(?<![\w-])property\s(?:{QUOTED}|[^;{{}}"])*+;'
BLOCK = (
    rf"network\b[^{{]*+\{{\s*\}}"
    rf"|variable\s(?P<name>[^{{}};]++)\{{\s*type\s+discrete\s*\[\s*(?P<count>\d{{1,9}})\s*\]\s*"
    rf'\{{(?P<states>(?:[^}}"]++|{QUOTED})*+)\}}[\s;]*\}}'
    rf"|probability\s*\((?P<scope>[^{{}};]*)\)\s*{BODY}"
)
ENTRY = r"(?:(?P<kind>table|default)\b|\((?P<states>[^;\n]*)\))(?P<numbers>[^;()]*+);"


def read_bif(source: Source) -> NetworkFile:
    network, text = Network(source), blanked(source.text, COMMENT)
    blocks = list(pieces(BLOCK, text, whole(source), "a `network`, a discrete `variable` or a `probability`"))
    for block, span in blocks:
        if block["name"]:
            if len(states := names(block["states"])) != int(block["count"]):
                message = f"this variable promises {block['count']} states, but lists {len(states)}"
                raise ModelError(message, span, "put quotes around a state that holds a comma")
            network.add_node(unquoted(block["name"]), states, span)
    for block, span in blocks:
        if block["scope"] is not None:
            child, bar, given = block["scope"].partition("|")
            scope = [unquoted(child), *_listed(given, network)] if bar else _listed(child, network) or [""]
            table = _table(network, scope, text, Span(source, *block.span("body")), span)
            network.add_table(scope[0], scope[1:], table, span)
    return network.file()


def bif_text(tables: Sequence[NodeTable]) -> str:
    """By rows, since programs disagree on the order of a single `table`."""
    lines = ["network fitted {", "}"]
    for node in (table.nodes[-1] for table in tables):
        states = ", ".join(map(_word, node.domain.members))
        lines += [f"variable {_word(node.name)} {{", f"  type discrete [ {node.domain.size} ] {{ {states} }};", "}"]
    for table in tables:
        *parents, child = (_word(node.name) for node in table.nodes)
        lines.append(f"probability ( {child}{' | ' * bool(parents)}{', '.join(parents)} ) {{")
        for row in np.ndindex(table.chances.shape[:-1]):
            states = ", ".join(_word(node.domain.members[k]) for node, k in zip(table.nodes, row, strict=False))
            lines.append(f"  {f'({states})' if row else 'table'} {', '.join(map(repr, table.chances[row].tolist()))};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _word(member: str | float) -> str:
    text = spell(member)
    return text if re.fullmatch(r"[\w.+-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _listed(text: str, network: Network) -> list[str]:
    return [text.strip()] if text.strip() in network.nodes else names(text)


def _table(network: Network, scope: Sequence[str], text: str, body: Span, block: Span) -> Floats:
    size, *sizes = network.shape_of(scope, block)
    table, default = np.full((*sizes, size), np.nan), None
    for entry, span in pieces(ENTRY, text, body, "a row such as `(yes, no) 0.1, 0.9;`"):
        if entry["kind"] == "default":
            default = probabilities(entry["numbers"], [size], span)
        elif entry["kind"]:  # unlike the other formats, BIF lets the child vary slowest
            table = np.moveaxis(probabilities(entry["numbers"], [size, *sizes], span), 0, -1)
        else:
            row = _row(network, scope[1:], entry, span)
            if not np.isnan(table[row][0]):
                raise ModelError("this row is given twice", span, "keep one")
            table[row] = probabilities(entry["numbers"], [size], span)
    if (gaps := np.isnan(table[..., 0])).any():
        if default is None:
            states = [list(network.labels[name])[k] for name, k in zip(scope[1:], np.argwhere(gaps)[0], strict=True)]
            raise ModelError(f"the table of `{scope[0]}` has no row ({', '.join(states)})", block, "add it")
        table[gaps] = default
    return table


def _row(network: Network, parents: Sequence[str], entry: re.Match[str], span: Span) -> tuple[int, ...]:
    states = [unquoted(entry["states"])] if len(parents) == 1 else names(entry["states"])
    row = tuple(network.labels[name].get(state, -1) for name, state in zip(parents, states, strict=False))
    if len(states) != len(parents) or -1 in row:
        hint = f"it needs a state of {listed([f'`{name}`' for name in parents])}" if parents else "write `table`"
        raise ModelError("this row does not name states of the parents", span, hint)
    return row
