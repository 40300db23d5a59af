"""``optimize``: other packages' optimizers, with the interface kept and the result checked."""
