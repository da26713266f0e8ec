"""Tempered cross: a train for the root of a likelihood that can only be evaluated, checked by weighted draws."""
