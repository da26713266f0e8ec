"""Reads the statements in order, into variables and a flat list of score terms."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

from isaxc.diagnostics import Source
from isaxc.frontend.syntax import tree as ast
from isaxc.frontend.syntax.parser import parse
from oracle import data, short_forms
from oracle.arithmetic import CONSTANTS, log, truth
from oracle.arrays import Array, Axis, entry, flat, positions, shape_of
from oracle.automata import automaton
from oracle.clauses import each_scope, mentions
from oracle.distribution import Distribution, total_score
from oracle.expressions import Scope
from oracle.lets import LetArray
from oracle.reports import report, report_functions
from oracle.values import MISSING, Label, Lazy, Random, Site, from_number, lift, reader, sites_of, tidy

TWO_VALUED = {"spin": (-1, 1), "bit": (0, 1)}


@dataclass
class Variable:
    keyword: str
    sites: Array
    shape: tuple
    values: tuple


class Model:
    def __init__(self, text, bindings, number):
        self.number = number
        self.variables = {}
        self.sites = []
        self.terms = []
        self.signed_factors = []
        self.reports = {}
        self._bindings = bindings
        self._names = CONSTANTS | {"beta": bindings.get("beta", 1), "energy": Lazy(self._energy)}
        self._labels = {}
        self._functions = report_functions(self)
        self._trains = set()
        for statement in parse(Source("model", text)):
            self._read(statement)
        self.beta = float(self._names["beta"])

    @cached_property
    def distribution(self):
        return Distribution(self)

    def _energy(self):
        return Random(lambda state: -total_score(self.terms, state, self.number), sites_of(self.sites))

    def _scope(self):
        """A snapshot, so that a later declaration cannot change what a lazy name means."""
        return Scope(dict(self._names), self._labels, self._functions, self.number)

    def _read(self, statement):
        scope = self._scope()
        match statement:
            case ast.Param(ast.Name(name), default):
                self._names[name] = self._parameter(scope, name, default)
            case ast.Data(name=ast.Name(name), type=ast.Name("tt")):
                self._functions[name] = data.train(self._bindings[name])
                self._trains.add(name)
            case ast.Data(name=ast.Name(name)):
                self._names[name] = self._data(scope, statement)
            case ast.Extern(ast.Name(name)):
                self._functions[name] = data.extern(self._bindings[name])
            case ast.Let(ast.Name(name), (), value):
                self._names[name] = Lazy(partial(scope.evaluate, value))
            case ast.Let(ast.Name(name)):
                self._names[name] = Lazy(partial(LetArray, scope, statement))
            case ast.Domain(ast.Name(name), values):
                self._names[name] = self._domain(scope.literal(values))
            case ast.Variable():
                self._declare_variable(scope, statement)
            case ast.Automaton(ast.Name(name)):
                self._names[name] = automaton(scope, statement)
            case ast.Report(ast.Name(name)):
                self._names[name] = self.reports[name] = Lazy(partial(report, self, scope, statement))
            case ast.Run():
                pass
            case _:
                terms = self._terms(scope, statement)
                self.terms += [Random(reader(term), sites_of([term])) for term in terms]

    def _parameter(self, scope, name, default):
        if name in self._bindings:
            return data.from_python(self._bindings[name])
        return scope.evaluate(default) if default else self._names[name]

    def _domain(self, members):
        domain = tuple(Label(m, k) if isinstance(m, str) else tidy(m) for k, m in enumerate(members))
        for member in domain:
            if isinstance(member, Label):
                self._labels.setdefault(str(member), member)
        return domain

    def _data(self, scope, statement):
        name = statement.name.text
        bound = name in self._bindings
        value = data.from_python(self._bindings[name]) if bound else data.written_value(scope, statement)
        for axis, length in zip(statement.axes, shape_of(value), strict=False):
            if isinstance(axis, ast.Name):
                self._names.setdefault(axis.text, length)
        domain = self._data_domain(statement.type, flat(value))
        axes = [Axis.declared(self._scope().evaluate(axis)) for axis in statement.axes]
        if isinstance(value, Array):
            axes, cells = axes or value.axes, value.flat
        else:
            cells = [value] * math.prod(map(len, axes))
        if domain:
            cells = [from_number(cell, domain) for cell in cells]
        return Array.of(axes, cells, domain) if axes else cells[0]

    def _data_domain(self, type_name, cells):
        if type_name is None or type_name.text == "int":
            return None
        if type_name.text not in self._names:
            self._names[type_name.text] = self._domain(dict.fromkeys(c for c in cells if c is not MISSING))
        return self._names[type_name.text]

    def _declare_variable(self, scope, statement):
        domain = TWO_VALUED.get(statement.keyword) or self._domain(scope.literal(statement.domain))
        wrapped = []
        if statement.periodic:
            wrapped = [scope.evaluate(axis) for axis in statement.periodic.axes] or range(len(statement.axes))
        axes = [
            Axis.declared(scope.evaluate(axis), of_variable=True, periodic=k in wrapped)
            for k, axis in enumerate(statement.axes)
        ]
        sites = [Site(len(self.sites) + k, domain) for k in range(math.prod(map(len, axes)))]
        array = Array.of(axes, sites)
        self.sites += sites
        name = statement.name.text
        self.variables[name] = Variable(statement.keyword, array, array.shape, tuple(map(tidy, domain)))
        self._names[name] = array if axes else sites[0]

    def _terms(self, scope, statement):
        match statement:
            case ast.Term(keyword, value, clause):
                values = [inner.evaluate(value) for inner in each_scope(scope, clause, [value])]
                if keyword == "factor" and mentions(value, self._trains):
                    self.signed_factors += values
                    values = [lift(abs, value) for value in values]
                as_score = {"score": self.number, "factor": log, "require": _requirement}[keyword]
                return [lift(as_score, cell) for value in values for cell in flat(value)]
            case ast.Observe(target, value, clause):
                return [
                    term
                    for inner in each_scope(scope, clause, [target, value])
                    for term in _observations(inner.evaluate(target), inner.evaluate(value))
                ]
            case ast.Along(keyword, coefficient, variable):
                expand = short_forms.field if keyword == "field" else short_forms.chain
                return expand(scope.evaluate(coefficient), self.variables[variable.text])
            case ast.Hyperedge(keyword, coefficient, sites, clause):
                return [
                    short_forms.hyperedge(keyword, inner.evaluate(coefficient), map(inner.evaluate, sites))
                    for inner in each_scope(scope, clause, [coefficient, *sites])
                ]
            case ast.Coupling(variable=variable):
                return short_forms.over_graph(scope, statement, self.variables[variable.text])
        raise ValueError(f"cannot read `{statement.span.text}`")


def _requirement(holds):
    return 0.0 if truth(holds) else -math.inf


def _observations(target, values):
    for at, site in zip(positions(shape_of(target)), flat(target), strict=True):
        seen = from_number(entry(values, at), site.domain)
        if seen is not MISSING:
            yield lift(lambda value, wanted: _requirement(value == wanted), site, seen)
