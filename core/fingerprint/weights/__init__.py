"""The measurements of the weights test. `flare.rules.keyed_2.weights` decides from them."""
