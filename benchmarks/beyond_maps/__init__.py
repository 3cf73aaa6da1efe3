"""How good cut-outs, steadied maps and objects are, for given weights."""
