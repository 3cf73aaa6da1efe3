"""Cut-outs at full resolution: the outline, its opacity and colour, and a new background."""
