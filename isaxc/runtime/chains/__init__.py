"""Chains on devices and hosts."""
