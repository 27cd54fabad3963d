"""Foreplan: plan, approve, and run exactly that plan."""
