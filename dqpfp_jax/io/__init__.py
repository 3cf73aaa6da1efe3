"""One file or array to pixels: a picture, depth or a mask. `inputs` is the one path to the network's input."""
